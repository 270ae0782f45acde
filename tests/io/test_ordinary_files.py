"""Files as people really save them: units, sentinels, joined exports, slipped rows and less usual formats."""

import os
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from nearkin import DataError, read
from nearkin.io import source
from nearkin.io.reader import read_batches
from tests.io.archives import workbook_parts, zipped


@pytest.fixture
def column(load):
    """Read these cells as a column x, check that predicting reads them alike, and give the values."""

    def values(cells):
        content = "x\ty\n" + "".join(f"{cell}\t{'ab'[at % 2]}\n" for at, cell in enumerate(cells))
        data = load(content, header=True, keep="x")
        if data.X["x"].dtype != pl.Date:
            assert load(content, schema=data.schema).X["x"].to_list() == data.X["x"].to_list()
        return data.X["x"].to_list()

    return values


UNITS = [
    "㎡",
    "m²",
    "m2",
    "sqft",
    " sq. ft.",
    "cc",
    "hp",
    "mph",
    "kWh",
    " m³/h",
    "GHz",
    "万",
    "元",
    "zł",
    "元/㎡",
    " K",
]


@pytest.mark.parametrize("unit", UNITS)
def test_any_unit_that_a_column_shares_is_read(column, unit):
    amounts = [at + 0.36 for at in range(20)]
    assert column([f"{amount}{unit}" for amount in amounts]) == amounts


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["100.25K", "1.50M", "2.00B"], [100_250, 1_500_000, 2_000_000_000]),
        (["950", "1.1k", "?"], [950, 1100, None]),
        (["$1.5M", "-$2M", "$900"], [1_500_000, -2_000_000, 900]),
        (["1,5万", "2亿"], [15_000, 200_000_000]),
        (["$12/h", "$13.5/h"], [12, 13.5]),
        (["75 kW", "null kW", "80 kW", " kW"], [75, None, 80, None]),
        (["$5", "$NaN", "$7"], [5, None, 7]),
        (["18.00.00", "19.30.15", "01.02.03", "00.00.00"], [64800, 70215, 3723, 0]),
        (["6:30 PM", "12:05 am", "09:00:00.5", "NA"], [66600, 300, 32400.5, None]),
        (["18.05.24", "01.02.69"], [date(2024, 5, 18), date(1969, 2, 1)]),
    ],
)
def test_formatted_values(column, cells, expected):
    assert column(cells) == expected


@pytest.mark.parametrize(
    "cells",
    [
        [*map(str, range(55100, 59100)), "55101-0001", "55102"],
        ["10115", "D-10117", "80331"],
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABC"],
        [f"{house}{'B' * (house % 3 == 0)}" for house in range(1, 60)],
        ["1st", "2nd", "3rd", "3rd", "3rd", "3rd", "3rd", "1st", "2nd"],
        ["2", "3", "4", "5more"] * 3,
        ["18-24", "25-34", "65+"] * 3,
    ],
    ids=lambda cells: cells[-2],
)
def test_codes_with_digits_are_categories(column, cells):
    assert column(cells) == cells


@pytest.mark.parametrize(("marker", "low"), [(-999, 1), (-99.9, 1), (-9999, -40)])
def test_a_sentinel_is_missing_in_features_and_target(load, marker, low):
    rows = [[low + at + 0.5, at % 7, 2.5 * at] for at in range(60)]
    for at in range(36):
        rows[at][at % 3] = marker
    content = "a,b,y\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    data = load(content)
    assert (len(data), data.X.null_count().row(0), data.y.min() >= 0) == (48, (12, 12), True)
    assert sum(f"{marker} is taken for a missing value" in note for note in data.notes) == 3
    assert load(content, schema=data.schema).labelled().X.equals(data.X)


@pytest.mark.parametrize("values", [[-999, -999, -950, 20], [-999, 1, 2], [0, 5, 99999, 99999], [-1, -1, 5]])
def test_a_plausible_value_is_no_sentinel(column, values):
    assert column(values) == values


def test_a_unit_does_not_hide_the_separator(load):
    assert load("weight;pet\n4,5 kg;cat\n21,5 kg;dog\n").X.to_dict(as_series=False) == {"weight": [4.5, 21.5]}


def part(start):
    return "".join(f"{at}.5,k{at % 3},{'ab'[at % 2]}\n" for at in range(start, start + 30))


@pytest.mark.parametrize("block_bytes", [37, 1 << 20])
@pytest.mark.parametrize("between", ["", "\n", "\nSales in May\n", "\nSales, May\n\n", ",,\nSales,,\n"])
def test_joined_exports_are_one_table(save, monkeypatch, between, block_bytes):
    header = "size,code,y\n"
    whole = read(save(header + part(0) + part(30) + part(60)))
    path = save(header + part(0) + between + header + part(30) + between + header + part(60))
    monkeypatch.setattr(source, "BLOCK_BYTES", block_bytes)
    data = read(path)
    assert (data.X.equals(whole.X), data.y.equals(whole.y)) == (True, True)
    assert any("header is repeated" in note for note in data.notes)
    assert pl.concat(batch.X for batch in read_batches(path, schema=whole.schema)).equals(whole.X)


def test_a_repeated_header_in_a_sheet_is_dropped(load):
    rows = {at: {"A": at + 0.5, "B": "uv"[at % 2]} for at in range(2, 12)}
    names = {"A": "size", "B": "y"}
    assert len(load(zipped(workbook_parts(one=dict(sorted({**rows, 1: names, 6: names}.items())))))) == 9


@pytest.mark.parametrize(
    ("joint", "message"),
    [("code,size,y\n", "line 32 .*another order"), ("7.5,k\nsize,code,y\n", "line 32 has 2")],
)
def test_joined_exports_that_lose_or_mix_data_are_refused(load, joint, message):
    with pytest.raises(DataError, match=message):
        load("size,code,y\n" + part(0) + joint + part(30))


def test_a_header_one_name_short_leaves_the_first_column_unnamed(load):
    trees = ["OAK", "ELM"] * 5
    data = load("width,height\n" + "".join(f"{it},{at}.5,{at}.25\n" for at, it in enumerate(trees)))
    assert (data.X.columns, data.X["column 1"].to_list()) == (["column 1", "width"], trees)
    with pytest.raises(DataError, match="2 column names"):  # the prices have decimal commas
        load("tree,price\n" + "".join(f"{it},{at},25\n" for at, it in enumerate(trees)))


@pytest.mark.parametrize("slip", ["sofa,garden view,$90", "55%,$120", "55%,3,5,$120"])
def test_a_slipped_row_is_refused_or_skipped_but_never_left_out_of_predictions(save, slip):
    rows = [f"{at % 100}%,{at % 9}.5,${at + 100}" for at in range(300)]
    path = save("\n".join(["share,rating,price", *rows[:150], slip, *rows[150:], ""]))
    with pytest.raises(DataError, match=r"line 152.*skip.bad.rows"):
        read(path)
    data = read(path, skip_bad_rows=True)
    assert (len(data), "Skipped 1 bad row: line 152." in data.notes) == (300, True)
    [later] = read_batches(path, schema=data.schema, skip_bad_rows=True)
    assert (len(later), later.X.row(150), later.y[150]) == (301, (None, None), None)
    assert later.labelled().X.equals(data.X)


@pytest.mark.parametrize("header", ["text\n", "review text\n"])
@pytest.mark.parametrize("third", ["It broke after 3 days", '"Good, cheap and quick"'])
def test_one_column_of_sentences(load, header, third):
    lines = ["The parcel came late", "I love it", third, "Never again", "Where is my card"]
    data = load(header + "\n".join(lines) + "\n", needs_target=False)
    assert data.X[header.strip()].to_list() == [line.strip('"') for line in lines]


def test_sentences_of_one_length_or_with_commas_are_one_column(load):
    for lines in (
        ["a red car", "a blue van", "the red bus"],
        ["Good, I think", "Bad thing", "So so", "Yes, it is, sure"],
    ):
        assert load("text\n" + "\n".join(lines) + "\n", needs_target=False).X["text"].to_list() == lines


SENTENCES = ["where is my card", "the parcel came late", "I want my money back", "the app will not open"]


def test_a_first_sentence_is_no_header(load):
    lines = [*SENTENCES, SENTENCES[1]]
    assert load("\n".join(lines) + "\n", needs_target=False).X.to_series().to_list() == lines


@pytest.mark.parametrize("header", ["", "Text\n"])
@pytest.mark.parametrize(
    "lines",
    [["where is my card"], ["It is lost, sir", "Is it here, then?"], ["I paid $1,000"], ["a b", "c d"]],
)
def test_a_model_of_one_text_takes_each_line_whole(load, header, lines):
    rows = "".join(f"T{at},x,{text},{'ab'[at % 2]}\n" for at, text in enumerate(SENTENCES))
    schema = load("id,note,text,label\n" + rows, ignore="note").schema
    assert load(header + "\n".join(lines) + "\n", schema=schema).X["text"].to_list() == lines
    for table in (rows, "text, label\n" + ", a\n".join([*SENTENCES, ""])):
        assert load(table, schema=schema).X["text"].to_list() == SENTENCES


@pytest.mark.parametrize(
    "odd", [['"Hello" she said'], ['"never closed'], ['"opens here', "goes on", 'and closes here"']]
)
def test_quotes_in_a_tab_separated_corpus_are_text(load, odd):
    texts = [*SENTENCES, *odd, *SENTENCES]
    content = "label\ttext\n" + "".join(f"{'ab'[at % 2]}\t{text}\n" for at, text in enumerate(texts))
    assert load(content).X["text"].to_list() == texts
    assert load('label\ttext\na\t"two\nlines"\nb\t"a ""b"""\n').X["text"].to_list() == ["two\nlines", 'a "b"']


def test_an_arff_string_may_be_free_text(load):
    rows = "".join(f"'{text}',0{at},x\n" for at, text in enumerate(SENTENCES))
    head = "@relation r\n@attribute text string\n@attribute code string\n@attribute y {x}\n@data\n"
    data = load(head + rows)
    assert [(it.kind, it.free_text) for it in data.schema.features] == [("text", True), ("text", False)]


def test_a_sparse_matrix_without_labels_names_the_option(tmp_path):
    sparse.save_npz(path := tmp_path / "rows.npz", sparse.eye_array(2000, format="csr"))
    with pytest.raises(DataError, match=r"no labels.*--labels"):
        read(path)


@pytest.mark.parametrize(
    "rows",
    [
        "1.5,2,x,{5}\n0,3,'9%', {0.5} % heavy",
        "{0 1.5, 1 2} % first\n{1 3, 2 '9%'}, {2}",
    ],
)
def test_arff_weights_and_comments(load, rows):
    data = load(
        f"@relation r\n@attribute a real\n@attribute b real\n@attribute y {{x,'9%'}}\n@data\n{rows}\n"
    )
    assert (data.X.rows(), data.y.to_list()) == ([(1.5, 2), (0, 3)], ["x", "9%"])
    assert any("instance weights" in note for note in data.notes)


@pytest.mark.parametrize("minutes", [330, -210])
def test_parquet_with_a_fixed_offset(tmp_path, minutes):
    offset, noon = timedelta(minutes=minutes), datetime(2024, 1, 1, 12)
    pd.DataFrame({"t": [noon.replace(tzinfo=timezone(offset))], "y": [1]}).to_parquet(tmp_path / "d")
    environment = dict(os.environ)
    assert read(tmp_path / "d").X["t"].to_list() == [noon - offset]
    assert os.environ == environment


def test_parquet_folders(tmp_path):
    frame = pd.DataFrame({"a": np.arange(24) + 0.5, "label": ["u"] * 12 + ["v"] * 12})
    (parts := tmp_path / "parts").mkdir()
    (parts / "_SUCCESS").touch()
    for at in range(12):
        frame.iloc[[2 * at, 2 * at + 1]].to_parquet(parts / f"part.{at}.parquet", index=True)
    frame.to_parquet(tmp_path / "hive", partition_cols=["label"])
    for folder in (parts, tmp_path / "hive"):
        data = read(folder)
        assert (data.X.to_dict(as_series=False), list(data.y)) == ({"a": list(frame.a)}, list(frame.label))
    frame[["a"]].to_parquet(parts / "other.parquet")
    with pytest.raises(DataError, match="differ in their columns"):
        read(parts)


def test_a_structured_array_of_many_fields(tmp_path):
    names = [f"pixel{at}" for at in range(784)]
    np.save(tmp_path / "d.npy", np.ones(3, [(name, "f4") for name in [*names, "label"]]))
    assert read(tmp_path / "d.npy").X.columns == names


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("width", [5, 2000])
def test_scipy_sparse_files(tmp_path, layout, width):
    matrix = sparse.random_array((20, width), density=5 / width if width > 5 else 0.6, format=layout, rng=0)
    sparse.save_npz(path := tmp_path / "x.npz", matrix)
    np.save(tmp_path / "y.npy", np.arange(20) % 2)
    data = read(path, labels=tmp_path / "y.npy")
    assert (data.schema.sparse, data.y.to_list()) == (width > 5, [0, 1] * 10)
    for X in (data.X, read(path, schema=data.schema).X):
        assert np.array_equal(X.toarray() if width > 5 else X.to_numpy(), matrix.toarray())


def test_a_sparse_file_with_an_index_out_of_range_is_refused(tmp_path):
    np.savez(tmp_path / "x.npz", format="csr", shape=[1, 3], data=[1.0], indices=[7], indptr=[0, 1])
    with pytest.raises(DataError, match="damaged"):
        read(tmp_path / "x.npz")


@pytest.mark.parametrize(
    "top", ["# A data set\n@problemName Gun\n@classLabel true 1 2\n", "@timeStamps false\n"]
)
def test_time_series_files_are_refused(load, top):
    with pytest.raises(DataError, match="none of the formats"):
        load(top + "@data\n" + "0.5,0.25,0.75:1\n" * 9)


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (["TRUE", "FALSE"], [True, False]),
        (["1.0", "0.0"], [1, 0]),
        (["+1", "-1"], [1, -1]),
        (["a", "b"], None),
    ],
)
def test_classes_can_be_written_as_the_file_had_them(load, labels, values):
    data = load("x,y\n" + "".join(f"0.5,{label}\n" for label in labels * 3))
    assert data.y.to_list() == (values or labels) * 3
    assert data.schema.labels_as_written(data.y).to_list() == labels * 3


def test_text_in_a_parquet_target_is_a_class_and_only_null_is_missing(tmp_path):
    labels = ["N/A", "NA", "CAT", "?"]
    pl.DataFrame({"x": [0.5] * 5, "y": [*labels, None]}).write_parquet(path := tmp_path / "d")
    data = read(path)
    assert data.y.to_list() == labels
    assert read(path, schema=data.schema).y.to_list() == [*labels, None]


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        (["Škoda", "Citroën", "12 €"], "cp1252"),
        (["25°C", "it\u2019s", "£30"], "cp1252"),
        (["Москва", "Казань", "iPhone-чехол"], "cp1251"),
        (["カメラ", "テスト", "東京"], "cp932"),
    ],
)
def test_a_few_words_show_the_code_page(load, words, encoding):
    rows = "".join(f"{word};{at},5\n" for at, word in enumerate(words * 20))
    assert load(f"kind;y\n{rows}".encode(encoding), text="kind").X["kind"].to_list() == words * 20


def test_letters_that_name_no_currency_make_a_code(load):
    data = load("invoice,sum,y\n" + "".join(f'INV {7 * at},"USD 1,{at:03}",{at}.5\n' for at in range(20)))
    assert data.X.to_dict(as_series=False) == {"sum": list(range(1000, 1020))}


def test_read_says_where_a_frame_goes(load):
    with pytest.raises(TypeError, match=r"not a DataFrame.*nearkin\.fit"):
        read(load("x,y\n1,u\n2,v\n").X)
