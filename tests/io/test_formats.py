import gzip
import struct
from datetime import date
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from PIL import Image

from nearkin import DataError, read
from nearkin.io import limits, source
from tests.io.archives import workbook_parts, written, zipped

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 5, 6), dtype=np.uint8)


def png(array):
    return written(Image.fromarray(array).save, "PNG")


def idx(array, code=8):
    return struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape) + array.tobytes()


def workbook(**sheets):
    return zipped(workbook_parts(**sheets))


def test_excel_finds_the_table_and_keeps_every_digit(load):
    rows = {2: {"B": "Doses"}, 4: {"B": "dose", "C": "n", "D": "y"}}
    rows |= {5: {"B": 1.5e-12, "C": "7", "D": "a"}, 7: {"B": 1 / 3, "C": 8, "D": "b"}}
    content = workbook(About={1: {"A": "x", "B": "y"}, 2: {"A": 1.5, "B": 2}}, Doses=rows)
    data = load(content)
    assert (data.X.rows(), data.layout["sheet"], data.places[1]) == (
        [(1.5e-12, 7), (1 / 3, 8)],
        "Doses",
        "row 7",
    )
    assert load(content, sheet="about").X.rows() == [(1.5,)]


def sheet_of(*columns):
    """Below a title and an empty row, in the columns B, C and so on, with a target."""
    rows = [(*"xz"[: len(columns)], "y"), *((*row, "a") for row in zip(*columns, strict=True))]
    numbered = {number: dict(zip("BCD", row, strict=False)) for number, row in enumerate(rows, 4)}
    return workbook(data={2: {"B": "Sales"}, **numbered})


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ([["87.524", "12"], ["1,5", "2"]], {}, [87524, 12]),
        ([["87.524", "12"], ["1.234.567", "2"]], {}, [87524, 12]),
        ([["87.524", "12"], ["1,234.5", "2"]], {}, [87.524, 12]),
        ([["87.524", "12"], [1.5, 2]], {}, [87.524, 12]),
        ([[87.524, 1.125], ["1,5", "2"]], {}, [87.524, 1.125]),
        ([[87.524, 12], ["1, ", "2"]], {}, [87.524, 12]),
        ([[87.524, "87.524", "1,5", "NA"]], {}, [87.524, 87524, 1.5, None]),
        ([[0.5, 1.5e-12, 2.25, "1,5"]], {}, [0.5, 1.5e-12, 2.25, 1.5]),
        ([[87.524, "87.524"]], {"decimal": ","}, [87.524, 87524]),
    ],
)
def test_text_in_a_sheet_follows_its_decimal_mark_and_numbers_stay_exact(load, columns, options, expected):
    assert load(sheet_of(*columns), **options).X["x"].to_list() == expected


def test_the_numbers_of_a_sheet_do_not_show_the_mark_of_its_text(load):
    with pytest.raises(DataError, match=r"row 5.*'1,234'.*--decimal"):
        load(sheet_of(["1,234", "12"], [1.5, 2]))


def test_text_in_a_sheet_takes_the_decimal_mark_of_the_training_data(load):
    schema = load("x;y\n1,5;a\n2,5;b\n").schema
    assert load(sheet_of([87.524, "87.524"]), schema=schema).X["x"].to_list() == [87.524, 87524]


def test_parquet_keeps_its_types(load):
    frame = pl.DataFrame(
        {
            "price": [Decimal("1.50"), None],
            "ratio": [float("nan"), 0.5],
            "day": [date(2024, 1, 2)] * 2,
            "zip": pl.Series(["01", "02"], dtype=pl.Categorical),
            "list": [["a"], ["b"]],
            "y": [True, False],
        }
    )
    with pytest.raises(DataError, match=r"'list' is of type List.*--ignore"):
        load(written(frame.write_parquet))
    data = load(written(frame.write_parquet), ignore="list")
    assert data.X.rows() == [(1.5, None, date(2024, 1, 2), "01"), (None, 0.5, date(2024, 1, 2), "02")]


ARFF = """% a comment
@RELATION birds
@attribute 'wing span' real
@attribute legs { 2, 4 }
@attribute kind {owl,'red, kite'}
@data
1.5, 4, 'red, kite' % a remark
?,2,owl
{0 2.5, 2 'red, kite'}
"""


def test_arff_follows_its_declarations(load):
    data = load(ARFF)
    assert data.X.to_dict(as_series=False) == {"wing span": [1.5, None, 2.5], "legs": ["4", "2", "2"]}
    assert data.y.to_list() == ["red, kite", "owl", "red, kite"]


def test_libsvm_fills_in_zeros_up_to_the_training_width(load):
    data = load("+1 1:0.5 3:2 # a remark\n\n-1\n-1 qid:3 2:1e-1\n")
    assert (data.X.rows(), data.y.to_list()) == ([(0.5, 0, 2), (0, 0, 0), (0, 0.1, 0)], [1, -1, -1])
    assert load("1:4 2:5\n", schema=data.schema).X.rows() == [(4, 5, 0)]


def test_numpy_tables_and_images(load, save):
    table = np.asfortranarray([[0.5, 1.5, 1], [2.5, 3.5, 0]]).astype(">f8")
    data = load(written(np.save, table))
    assert (data.X.rows(), data.y.to_list()) == ([(0.5, 1.5), (2.5, 3.5)], [1, 0])
    data = load(written(np.savez_compressed, X=table, y=["a", "b"]))
    assert (data.X.width, data.y.to_list()) == (3, ["a", "b"])
    both = written(np.savez, x_train=PIXELS, y_train=[1, 2, 1, 2], x_test=PIXELS[:1], y_test=[1])
    np.testing.assert_array_equal(load(both, sheet="x_train").X, PIXELS)
    with pytest.raises(DataError, match="--sheet"):
        load(both)
    assert load(written(np.save, PIXELS), labels=save("a\nb\na\nb\n", "labels.txt")).y.to_list() == list(
        "abab"
    )


def test_idx_finds_its_labels(save):
    path = save(gzip.compress(idx(PIXELS)), "train-images-idx3-ubyte.gz")
    assert read(path).y is None
    save(idx(np.array([3, 1, 4, 1], np.uint8)), "train-labels-idx1-ubyte")
    data = read(path)
    np.testing.assert_array_equal(data.X, PIXELS)
    assert (data.y.to_list(), data.schema.image_shape, data.task) == ([3, 1, 4, 1], (5, 6), "classification")
    with pytest.raises(DataError, match=r"4 rows, but its labels have the shape \(2,\)"):
        read(path, labels=save(idx(np.array([1, 2], ">i4"), 12)))


@pytest.mark.parametrize("packed", [False, True])
def test_images_sorted_by_class(save, tmp_path, packed):
    files = {
        "set/owl/a.png": png(PIXELS[0]),
        "set/owl/b.PNG": png(np.dstack([PIXELS[1]] * 3)),
        "set/train/c.png": png(PIXELS[2].astype(np.uint16) * 257),
        "set/train/d.png": png(np.zeros((9, 9, 4), np.uint8)),
        "set/notes.md": "notes",
        "set/owl/._a.png": "left by macOS",
    }
    paths = [save(content, name) for name, content in files.items()]
    data = read(save(zipped(files), "set.zip") if packed else paths[0].parents[1])
    np.testing.assert_array_equal(data.X, [*PIXELS[:3], np.full((5, 6), 255)])
    assert data.y.to_list() == ["owl", "owl", "train", "train"]
    assert ["Skipped 1 file" in data.notes[0], "Resized 1 image to 6 x 5" in data.notes[1]] == [True, True]
    single = read(save(png(np.zeros((50, 40, 3), np.uint8)), "scan.png"), schema=data.schema)
    assert single.X.shape == (1, 5, 6)
    assert single.y is None


def test_text_bitmaps_in_a_folder_of_a_zip(save):
    path = save(
        zipped({"train/7_0.txt": "01\r\n10\r\n", "train/1_0.txt": "11\n00", "test/1_0.txt": "00\n00"}),
        "d.zip",
    )
    data = read(path / "train")
    assert (data.X.tolist(), data.y.to_list()) == ([[[1, 1], [0, 0]], [[0, 1], [1, 0]]], [1, 7])
    assert read(path).y.to_list() == [1, 1, 7]
    with pytest.raises(DataError, match=r"no folder 'valid'\. It has 'test', 'train'"):
        read(path / "valid")


def npy_header(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return written(np.lib.format.write_array_header_1_0, header)


REFUSED = {
    "its header claims the shape": struct.pack(">4I", 0x803, 4_000_000_000, 28, 28),
    r"claims the shape \(5000000000, 9\)": npy_header((5_000_000_000, 9)),
    "cut off: the shape": struct.pack(">4I", 0x803, 4_000_000, 28, 28) + bytes(99),
    "more values than the shape": idx(PIXELS) + b"x",
    "IDX header is cut off": idx(PIXELS)[:9],
    "NumPy header is cut off": npy_header((2, 2))[:30],
    "Python objects": written(np.save, np.array([[{}, 1]], object)),
    "image 1 holds a value that is not a finite": written(np.save, np.full((2, 3, 3), np.nan)),
    "4,000,000,000 columns, and the limit": "1 4000000000:1\n",
    "above the limit of 500,000,000 cells": "@relation r\n"
    + "".join(f"@attribute a{at} string\n" for at in range(20_000))
    + "@data\n"
    + "{}\n" * 26_000,
    "line 2: '2:' is not index:value": "1 1:1 2:1\n1 1:1 2:",
    "line 1 gives index 1 twice": "1 1:1 1:2\n",
    "line 10 has 2 fields, but the file declares 3": ARFF + "1,2",
    "no @data line": ARFF.split("@data")[0],
    "Parquet file is cut off": written(pl.DataFrame({"a": [1]}).write_parquet)[:-9],
    "limit of 512 MiB. Delete any stray cells": workbook(A={1: {"A": 1}, 1048576: {"XFD": 1}}),
    "the file is cut off or damaged": workbook(A={1: {"A": 1}})[:-40],
    "1_1.txt, line 2": zipped({"1_0.txt": "01\n10", "1_1.txt": "01\n1"}),
    "1_2.txt has 1 lines": zipped({"1_0.txt": "01\n10", "1_1.txt": "01\n10", "1_2.txt": "01"}),
    "a/x.png is cut off": zipped({"a/x.png": png(PIXELS[0])[:60]}),
    "no images or text bitmaps, only 'a.csv'": zipped({"a.csv": "1,2"}),
    "more than the limit of 80,000,000 pixels": b"P5\n90000 90000\n255\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_and_oversized_files_are_refused(load, message):
    with pytest.raises(DataError, match=f"data.csv: .*{message}"):
        load(REFUSED[message])


@pytest.mark.parametrize(
    "pack", [gzip.compress, lambda content: zipped({"a/1_0.txt": content})], ids=["gzip", "zip"]
)
def test_what_unpacks_too_far_is_refused(load, monkeypatch, pack):
    monkeypatch.setattr(limits, "ANY_RATIO_BYTES", 1 << 20)
    with pytest.raises(DataError, match="unpacks to more than 400 times"):
        load(pack(b"1,2\n" * 3_000_000))


def test_an_endless_line_is_refused(load, monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", 1000)
    monkeypatch.setattr(source, "BLOCK_BYTES", 1500)
    with pytest.raises(DataError, match="a line is longer"):
        load("1," * 1000)


def test_a_small_parquet_file_of_too_many_rows_is_refused_by_its_count(load, monkeypatch):
    monkeypatch.setattr("nearkin.io.formats.parquet._BATCH_CELLS", 100)
    monkeypatch.setattr("nearkin.io.limits.CELLS", 1000)
    frame = pl.DataFrame({"a": [1.5] * 5000, "b": "x"})
    with pytest.raises(DataError, match="5,000 rows x 2 columns"):
        load(written(frame.write_parquet))
    assert [len(load(written(frame.head(rows).write_parquet))) for rows in (49, 50, 500)] == [49, 50, 500]
