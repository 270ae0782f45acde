import gzip
import io
import json
import sys
from datetime import datetime
from functools import partial

import polars as pl
import pytest
from PIL import Image

from nearkin import DataError, read
from nearkin.io import source
from nearkin.io.formats import images, parquet
from nearkin.io.reader import read_batches, read_values
from nearkin.io.schema import Schema
from tests.io.archives import workbook_parts, zipped

TRAINING = """id;price;day;land;code;kind
1;1.234,5;31/01/2024;DE;x1;owl
2;2,5;01/02/2024;FR;07;elk
3;7;02/02/2024;DE;x1;owl
4;8;02/02/2024;IT;y2;elk
"""
ROW = (1234.0, datetime(2024, 4, 3), "NA", "07")


@pytest.fixture
def schema(load):
    """It has been through JSON, as in a model file."""
    learned = load(TRAINING).schema
    stored = Schema.from_dict(json.loads(json.dumps(learned.to_dict())))
    assert stored == learned
    return stored


@pytest.mark.parametrize(
    "content",
    [
        "id;price;day;land;code\n9;1.234;03/04/2024;NA;07\n",
        "CODE;note;Land;day;price\n07;new;NA;03/04/2024;1.234\n",
        "1.234;03/04/2024;NA;07\n",
        "9;1.234;03/04/2024;NA;07\n",
        "1.234;03/04/2024;NA;07;elk\n",
        "9;1.234;03/04/2024;NA;07;elk\n",
        "price,day,land,code\n1234.0,2024-04-03,NA,07\n",
    ],
)
def test_a_later_file_gets_the_learned_types_and_conventions(load, schema, content):
    data = load(content, schema=schema)
    assert data.X.columns == ["price", "day", "land", "code"]
    assert data.X.rows() == [ROW]
    assert (data.y is not None) == ("elk" in content)


def test_every_row_and_cell_is_kept(load, schema):
    data = load("id;price;day;land;code;kind\n007;;;;;\n008;1;;;;ELK\n", schema=schema)
    assert (data.aside["id"].to_list(), data.y.to_list()) == (["007", "008"], [None, "elk"])
    assert data.cells["kind"].to_list() == [None, "ELK"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("price;day;land\n1;;DE\n", "lacks 1 column of the training data: 'code'"),
        ("1;2\n", "it has 2 columns, but the training data has 6, of which 4 are features"),
        ("price;day;land;code\ncheap;;DE;x1\n", "line 2: column 'price' holds 'cheap'"),
    ],
)
def test_a_file_that_does_not_match_is_refused(load, schema, content, message):
    with pytest.raises(DataError, match=message):
        load(content, schema=schema)


def test_columns_without_names_are_never_matched_by_luck(load):
    schema = load("id,a,b,y\n1,5,6,0\n2,7,3,1\n3,4,4,0\n4,2,9,1\n").schema
    with pytest.raises(DataError, match="could be 'id', 'a', 'b' or 'a', 'b', 'y'"):
        load("9,1,1\n", schema=schema)


def test_a_short_file_is_read_in_the_training_file_s_code_page(load):
    schema = load("瓜,y\n好瓜,a\n坏瓜,b\n".encode("gbk"), encoding="gbk", header=True).schema
    for encoding in ("gbk", "utf-8", "utf-16"):
        assert load("瓜\n好瓜\n".encode(encoding), schema=schema).X.rows() == [("好瓜",)]


def test_a_first_row_of_categories_is_data(load):
    schema = load("sky,wind,play\nsun,low,no\nsun,high,no\nrain,low,yes\n").schema
    assert load("rain,high\n", schema=schema).X.rows() == [("rain", "high")]
    assert load("wind,sky\nhigh,rain\n", schema=schema).X.rows() == [("rain", "high")]


@pytest.mark.parametrize("way", ["text", "gzip", "standard input", "parquet"])
def test_batches_add_up_to_the_whole(save, monkeypatch, way):
    monkeypatch.setattr(source, "BLOCK_BYTES", 4001)
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 900)
    sizes = [at if at < 2000 else at + 0.5 for at in range(3000)]
    frame = pl.DataFrame(
        {"size": sizes, "note": ["é\nx", "b", "c,d"] * 1000, "y": ["u", "v"] * 1500}, strict=False
    )
    content = frame.write_csv(line_terminator="\r\n").encode()
    schema = read(path := save(content)).schema
    if way == "gzip":
        path = save(gzip.compress(content))
    elif way == "parquet":
        frame.write_parquet(path)
    elif way == "standard input":
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        path = "-"
    batches = list(read_batches(path, schema=schema))
    assert max(map(len, batches)) < 600
    assert pl.concat(batch.X for batch in batches).equals(frame.drop("y"))
    assert batches[-1].places[-1] == ("row 3000" if way == "parquet" else "line 4001")


def test_pictures_to_predict_on_come_in_batches_and_in_their_own_shapes(tmp_path, monkeypatch):
    Image.new("L", (4, 4), 9).save(tmp_path / "a.png")
    schema = read(tmp_path).schema
    Image.new("RGBA", (1600, 400)).save(tmp_path / "b.png")
    monkeypatch.setattr(images, "_BATCH_VALUES", 1)
    batches = list(read_batches(tmp_path, schema=schema))
    assert [(batch.places[0], batch.X.shape, batch.pictures[0].shape) for batch in batches] == [
        ("image a.png", (1, 4, 4), (4, 4)),
        ("image b.png", (1, 4, 4), (200, 800, 4)),
    ]


@pytest.mark.parametrize(
    ("training", "later"),
    [("a,b,y\n1.5,1,x\n2.5,2,z\n", "1,234;5"), ("a;b;y\n1,5;1;x\n2,5;2;z\n", "1.234,5")],
)
def test_a_learned_decimal_mark_does_not_decide_against_the_separator(load, training, later):
    schema = load(training).schema
    for attempt in (partial(read_values, later), partial(load, f"a{later[5]}b\n{later}\n")):
        with pytest.raises(DataError, match="decimals or thousands"):
            attempt(schema=schema)
        assert attempt(schema=schema, decimal=later[1]).X.rows() == [(1.234, 5)]


def test_a_spreadsheets_own_numbers_never_have_thousands_marks(load, schema):
    rows = {1: {"A": "price", "B": "day", "C": "land", "D": "code"}, 2: {"A": 1.234, "C": "DE", "D": "x1"}}
    assert load(zipped(workbook_parts(new=rows)), schema=schema).X["price"].to_list() == [1.234]
    rows = {1: {"A": "a", "B": "b", "C": "y"}, 2: {"A": 1.234, "B": "2,5", "C": "x"}}
    assert load(zipped(workbook_parts(training=rows))).X.rows() == [(1.234, 2.5)]
