"""Small files of each format, and seeded damage to them. For a long run: python -m tests.io.fuzzing 1000"""

import gzip
import random
import struct
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

import nearkin
from tests.io import archives
from tests.io.archives import written, zipped

TEXT = 'Report\n\nid,size,"price, net",day,kind\n' + "".join(
    f'{n},{n * 1.5},"$1,{n:03}.50",{n + 10}/01/2024,{"ab"[n % 2]}\n' for n in range(12)
)
ARFF = (
    "@relation r\n@attribute 'a b' numeric\n@attribute c {x,'y z'}\n@data\n1,x\n2.5,'y z'\n{0 3, 1 x}\n?,x\n"
)
ROWS = {n: [n * 1.5, "ab"[n % 2]] for n in range(5)}
PIXELS = np.arange(3 * 8 * 8, dtype=np.uint8).reshape(3, 8, 8)
TOKENS = [
    b"\0",
    b"\xff",
    b"\n",
    b"\r",
    b'"',
    b",",
    b"-",
    b"9" * 20,
    b"1e999",
    b"\xff\xff\xff\x7f",
    b" ",
    b"{",
]


def samples():
    """Each file's name and bytes. An archive is given as its members."""
    pictures = {
        suffix: written(Image.fromarray(PIXELS.transpose(1, 2, 0)).save, suffix)
        for suffix in ("png", "jpeg", "bmp", "gif", "tiff", "webp", "ppm")
    }
    npy = written(np.save, PIXELS[0] / 2)
    return {
        "comma.csv": TEXT.encode(),
        "wide.csv": TEXT.replace(",", ";").replace(".", ",").encode("utf-16"),
        "packed.csv.gz": gzip.compress(TEXT.encode(), mtime=0),
        "spaced.txt": b"1.5  2 \t a\n-3   4e1 b\n5 .6 a\n7 8 b\n",
        "weka.arff": ARFF.encode(),
        "sparse.svm": b"1 1:0.5 3:2\n-1 2:1e-3 # note\n1 qid:2 1:4\n",
        "table.npy": npy,
        "records.npy": written(np.save, np.ones(3, [("a", "f4"), ("b", "M8[D]"), ("c", "U2"), ("d", "S1")])),
        "pair.npz": {"X.npy": npy, "y.npy": written(np.save, np.array(list("abababab")))},
        "images.idx": b"\0\0\x08\x03" + struct.pack(">3I", *PIXELS.shape) + PIXELS.tobytes(),
        "table.parquet": written(pl.DataFrame({"a": [1.5, 2, None], "b": list("xyx")}).write_parquet),
        "book.xlsx": archives.workbook_parts(
            data={n + 1: dict(zip("AB", ROWS[n], strict=True)) for n in ROWS}
        ),
        "book.xlsb": archives.binary_workbook_parts(ROWS),
        "book.xls": archives.old_workbook(ROWS),
        "book.ods": archives.open_document_parts("".join(archives.open_document_row(*ROWS[n]) for n in ROWS)),
        "classes.zip": {"a/1.png": pictures["png"], "b/2.bmp": pictures["bmp"]},
        "bitmap.txt": b"01100110\n" * 8,
        **{f"picture.{suffix}": content for suffix, content in pictures.items()},
    }


def damage(content, rng):
    if isinstance(content, dict):
        if rng.random() < 0.3:
            return damage(zipped(content), rng)
        name = rng.choice(list(content))
        return zipped({**content, name: damage(content[name], rng)})
    content = content.encode() if isinstance(content, str) else content
    if rng.random() < 0.15:
        return content[: rng.randrange(len(content))]
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, token = rng.randrange(len(data)), rng.choice([*TOKENS, *(rng.randbytes(1) for _ in TOKENS)])
        data[at : at + rng.choice([0, len(token), len(token), 3])] = token
    return bytes(data)


def outcomes(folder, name, content, seeds):
    """Any error but a DataError passes through, with the seed."""
    path, counts = folder / name, Counter()
    path.write_bytes(zipped(content) if isinstance(content, dict) else content)
    schema = nearkin.read(path).schema
    for seed in seeds:
        path.write_bytes(damage(content, random.Random(seed)))
        try:
            data = nearkin.read(path, schema=schema if seed % 2 else None)
        except nearkin.DataError:
            counts["refused"] += 1
        except Exception as error:
            error.add_note(f"{name}, seed {seed}")
            raise
        else:
            assert len(data) == len(data.places.positions) == len(data if data.y is None else data.y)
            counts["read"] += 1
    return counts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for sample in samples().items():
            print(sample[0], dict(outcomes(Path(scratch), *sample, range(int(sys.argv[1])))))
