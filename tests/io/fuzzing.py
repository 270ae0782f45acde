"""Small files of each format, and seeded damage to them. For a long run: python -m tests.io.fuzzing 1000"""

import gzip
import json
import random
import re
import struct
import sys
import tempfile
import zipfile
from collections import Counter
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from scipy import sparse

import nearkin
from nearkin.io.reader import read_batches
from tests.io import archives
from tests.io.archives import written, zipped
from tests.io.forging import ARRAYS

TEXT = 'Report\n\nid,size,"price, net",day,kind\n' + "".join(
    f'{n},{n * 1.5},"$1,{n:03}.50",{n + 10}/01/2024,{"ab"[n % 2]}\n' for n in range(12)
)
ARFF = (
    "@relation r\n@attribute 'a b' numeric\n@attribute c {x,'y z'}\n@data\n1,x\n2.5,'y z'\n{0 3, 1 x}\n?,x\n"
)
WEIGHTED_ARFF = (
    "@relation r\n@attribute a numeric\n@attribute d date 'yyyy-MM-dd HH:mm'\n@attribute s string\n"
    "@attribute c {x,y}\n@data\n1,'2024-01-31 10:00',ab,x,{2}\n2.5,?,'c d',y, {0.5}\n"
    "{0 3, 1 ?, 2 e, 3 y}, {3}\n"
)
UNITS = "mass;price;count;start;share;class\nkg;EUR;;h;%;\n" + "".join(
    f"{n},5 kg;({n}2,50 €);{n}{'KMB'[n % 3]};{n + 1}:30 PM;{n * 3 if n % 4 else -999} %;{'ab'[n % 2]}\n"
    for n in range(10)
)
RECORDS = [
    {
        "size": n * 1.5,
        "at": {"city": "xyz"[n % 3], "floor": n % 4},
        "vector": [n + 0.5, 2],
        "class": "ab"[n % 2],
    }
    for n in range(6)
]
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
# Each takes the place of a whole value, so that the damage gets past the parser.
VALUES = [
    *(b"", b"0", b"-1", b"1e999", b"NaN", b"null", b"true", b"9" * 9, b"9" * 20, b"9" * 5000, b"99:99"),
    *(
        b"[]",
        b"{}",
        b"[null]",
        b"[[1]]",
        b'["a"]',
        b'{"":1}',
        b'""',
        b'"\\ud800"',
        b"[" * 3000,
        b"XFD1048576",
    ),
]
_VALUE = re.compile(rb'\[[^][{}]*\]|(?<=: )"\w*"|(?:\b[A-Z])?\d[\d.]*')


def samples():
    """Each file's name and bytes. An archive, or a folder (which has no suffix), is given as its members."""
    pictures = {
        suffix: written(Image.fromarray(PIXELS.transpose(1, 2, 0)).save, suffix)
        for suffix in ("png", "jpeg", "bmp", "gif", "tiff", "webp", "ppm")
    }
    npy = written(np.save, PIXELS[0] / 2)
    deep = {it: written(Image.fromarray(PIXELS[0] * np.uint16(20)).save, it) for it in ("png", "tiff", "ppm")}
    matrix = sparse.eye_array(6, 1200, format="csr")
    nested = pl.DataFrame(RECORDS).drop("at").with_columns(pair=pl.col("vector").list.to_array(2))
    lists = written(nested.write_parquet, compression="uncompressed")
    times = [["site", "start", "span", "class"], *([n + 0.5, n / 8, n / 2, "ab"[n % 2]] for n in range(6))]
    spanning = archives.open_document_row(9.5, "a").replace(
        "<table:table-cell ", '<table:table-cell table:number-rows-spanned="2" ', 1
    )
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
        **{f"16-bit.{suffix}": content for suffix, content in deep.items()},
        "depths.zip": {"a/1.png": deep["png"], "a/2.tiff": deep["tiff"], "b/3.png": pictures["png"]},
        "joined.csv": TEXT.encode() * 3,
        "units.csv": UNITS.encode(),
        "weighted.arff": WEIGHTED_ARFF.encode(),
        "lines.jsonl": "\n".join(map(json.dumps, RECORDS)).encode(),
        "array.json": json.dumps(RECORDS, indent=1).encode(),
        "deep.json": json.dumps([{"a": {"b": {"c": {"d": {"e": {"f": it}}}}}} for it in RECORDS]).encode(),
        "lists.parquet": lists,
        "partitions": {"year=2023/0.parquet": lists, "year=2024/0.parquet": lists},
        **{f"{it}.npz": _members(sparse.save_npz, matrix.asformat(it)) for it in ("csr", "csc", "coo")},
        "merged.xlsx": archives.styled_workbook_parts(times, ["A2:A3", "B4:C4", "D6:D7"], {"B": 1, "C": 2}),
        "merged.ods": archives.open_document_parts(
            spanning + archives.open_document_row(None, "b") + spanning
        ),
    }


def _members(write, value):
    with zipfile.ZipFile(BytesIO(written(write, value))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def damage(content, rng):
    if isinstance(content, dict):
        name = rng.choice(list(content))
        return {**content, name: damage(content[name], rng)}
    content = content.encode() if isinstance(content, str) else content
    if rng.random() < 0.15:
        return content[: rng.randrange(len(content))]
    is_array = content.startswith(b"\x93NUMPY")
    if rng.random() < 0.4 and is_array and (array := np.load(BytesIO(content))).dtype.kind in "iuf":
        return written(np.save, rng.choice(ARRAYS)(np.atleast_1d(array)))
    if rng.random() < 0.4 and (values := list(_VALUE.finditer(content))):
        value = rng.choice(values)
        return content[: value.start()] + rng.choice(VALUES) + content[value.end() :]
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, token = rng.randrange(len(data)), rng.choice([*TOKENS, *(rng.randbytes(1) for _ in TOKENS)])
        data[at : at + rng.choice([0, len(token), len(token), 3])] = token
    return bytes(data)


def _write(path, content):
    if path.suffix:
        path.write_bytes(zipped(content) if isinstance(content, dict) else content)
        return
    for name, member in content.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(member)


def outcomes(folder, name, content, seeds):
    """Count how reading ends: whole or in batches, to learn or to predict, with or without skip_bad_rows."""
    path, counts = folder / name, Counter()
    _write(path, content)
    options = {"needs_target": name[:3] not in ("csr", "csc", "coo")}
    schema = nearkin.read(path, **options).schema
    for seed in seeds:
        rng = random.Random(seed)
        is_whole_archive = path.suffix and isinstance(content, dict) and rng.random() < 0.3
        _write(path, damage(zipped(content) if is_whole_archive else content, rng))
        options["skip_bad_rows"] = seed % 3 == 2
        try:
            if seed % 4 == 3:
                batches = list(read_batches(path, schema=schema, **options))
            else:
                batches = [nearkin.read(path, schema=schema if seed % 2 else None, **options)]
        except nearkin.DataError:
            counts["refused"] += 1
        except Exception as error:
            error.add_note(f"{name}, seed {seed}")
            raise
        else:
            for data in batches:
                assert len(data) == len(data.places.positions) == len(data if data.y is None else data.y)
            counts["read"] += 1
    return counts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for sample in samples().items():
            print(sample[0], dict(outcomes(Path(scratch), *sample, range(int(sys.argv[1])))))
