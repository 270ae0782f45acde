import csv
import gzip
import io
import random
from unittest import mock

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import DataError, read
from nearkin.io import source
from nearkin.io.formats import delimited
from nearkin.io.formats.records import Splitter

_random = random.Random(0)
ROWS = [
    (
        _random.randrange(90000),
        round(_random.uniform(-20, 20), 5),
        round(_random.uniform(0, 2), 5),
        _random.choice(["didntLike", "smallDoses", "très_aimé"]),
    )
    for _ in range(60)
]
NAMES = ["miles", "games", "litres", "liking"]


def text(separator=",", *, header=True, number=str, end="\n", quote=""):
    rows = [NAMES] * header + [[*map(number, row[:3]), row[3]] for row in ROWS]
    return "".join(separator.join(quote + cell + quote for cell in row) + end for row in rows)


def grouped(thousands, decimal):
    return lambda number: f"{number:,}".translate({ord(","): thousands, ord("."): decimal})


def indexed(header, labels):
    lines = text().splitlines()
    return "\n".join(
        [header + lines[0], *(f"{at},{line}" for at, line in zip(labels, lines[1:], strict=False))]
    )


SAME_WITH_OR_WITHOUT_HEADER = {
    "semicolons": lambda header: text(";", header=header),
    "tabs": lambda header: text("\t", header=header),
    "bars": lambda header: text(" | ", header=header),
    "spaces": lambda header: text("   ", header=header),
    "uneven tabs": lambda header: text("\t", header=header).replace("\t-", "\t\t-"),
    "space after commas": lambda header: text(", ", header=header, quote='"'),
    "all quoted": lambda header: text(header=header, quote='"'),
    "decimal comma": lambda header: text(";", header=header, number=grouped("", ",")),
    "decimal comma and tabs": lambda header: text("\t", header=header, number=grouped("", ",")),
    "decimal comma and spaces": lambda header: text(" ", header=header, number=grouped("", ",")),
    "decimal comma in quotes": lambda header: text(header=header, number=grouped("", ","), quote='"'),
    "thousands commas": lambda header: text(header=header, number=grouped(",", "."), quote='"'),
    "thousands commas and tabs": lambda header: text("\t", header=header, number=grouped(",", ".")),
    "thousands points": lambda header: text(";", header=header, number=grouped(".", ",")),
    "thousands spaces": lambda header: text(";", header=header, number=grouped(" ", ",")),
    "thousands spaces and tabs": lambda header: text("\t", header=header, number=grouped(" ", ",")),
    "narrow spaces": lambda header: text(";", header=header, number=grouped("\u202f", ",")),
    "apostrophes": lambda header: text(";", header=header, number=grouped("'", ".")),
    "exponents": lambda header: text(header=header, number=lambda number: f"{number:.8e}"),
    "minus signs": lambda header: text(header=header).replace("-", "\N{MINUS SIGN}"),
    "Windows": lambda header: text(header=header, end="\r\n"),
    "old Mac": lambda header: text(header=header, end="\r"),
    "no last line end": lambda header: text(header=header).rstrip(),
    "empty lines": lambda header: "\n" + text(header=header, end="\n\n"),
    "rows of separators": lambda header: ",,,\n" + text(header=header, end="\n,,,\n  \n"),
    "trailing separators": lambda header: text(header=header, end=",\n"),
    "title": lambda header: "Dating data\n\n" + text(header=header),
    "padded title": lambda header: "Dating data,,,\n,,,\n" + text(header=header),
    "title with a comma": lambda header: "Dating data, 2024\n" + text(";", header=header),
    "title over spaces": lambda header: "The dating data of the year 2024\n" + text(" ", header=header),
    "comments": lambda header: "# a, b, c, d, e, f\n# made today\n" + text(header=header) + "# the end\n",
    "totals": lambda header: text(header=header) + "Total,1.5,2.5,\n",
    "separator line": lambda header: "sep=;\n" + text(";", header=header),
    "UTF-8 mark": lambda header: text(header=header).encode("utf-8-sig"),
    "UTF-16": lambda header: text("\t", header=header, end="\r\n").encode("utf-16"),
    "Windows code page": lambda header: text(header=header).encode("cp1252"),
    "gzip": lambda header: gzip.compress(text(header=header).encode()),
}
SAME = {
    "pandas index": indexed(",", random.Random(1).sample(range(500), 60)),
    "pandas index, saved twice": indexed("Unnamed: 0,", range(60)),
    "R row names": indexed("", range(1, 61)),
    "ids": indexed("Person ID,", range(700, 900, 3)),
    "export details": "Exported,2024-01-31\nRows,60\n" + text(),
    "padded export details": "Exported,2024-01-31,,\nRows,60,,\n" + text(),
    "units": text().replace("\n", "\nmi,%,l,\n", 1),
    "group names": "travel,leisure,,\n" + text(),
    "NumPy's header": "# " + text(" "),
    "other spellings": text().replace("didntLike", " DIDNTLIKE", 1).replace("è", "e\u0300", 2),
}


def assert_same(data):
    assert [(*row, label) for row, label in zip(data.X.rows(), data.y, strict=True)] == ROWS


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("way", SAME_WITH_OR_WITHOUT_HEADER)
def test_a_table_saved_another_way_reads_the_same(load, way, header):
    clean = load(text(header=header))
    data = load(SAME_WITH_OR_WITHOUT_HEADER[way](header))
    assert_same(data)
    assert (data.X.columns == NAMES[:3]) == header
    later = load(SAME_WITH_OR_WITHOUT_HEADER[way](header), schema=clean.schema)
    # A file to predict on keeps these rows too.
    assert_same(later.labelled() if way in ("rows of separators", "totals") else later)


@pytest.mark.parametrize("way", SAME)
def test_what_surrounds_a_table_is_left_out_and_reported(load, way):
    data = load(SAME[way])
    assert_same(data)
    assert data.X.columns == NAMES[:3]
    assert len(data.notes) > 1 or way == "NumPy's header"


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("0,1,2\n1.5,2.5,7\n3.5,1.5,8\n2.5,0.5,7\n", ["0", "1"], 3),
        (
            "1.5,2.1,2.8,3.3,4.1,4.9,5.2,6.6,y\n" + "5,1,7,2,9,3,8,4,a\n" * 3,
            ["1.5", "2.1", "2.8", "3.3", "4.1", "4.9", "5.2", "6.6"],
            3,
        ),
        ("1,2,3\n4,1,2\n3,2,1\n5,1,3\n", ["column 1", "column 2"], 4),
        (
            "land,2000,2001,kind\nA,1.5,2.5,x\nA,3.5,1.5,y\nB,2.5,0.5,x\nB,1,1,y\n",
            ["land", "2000", "2001"],
            4,
        ),
        ("sky,wind,play\nsun,low,no\nsun,high,no\nrain,low,yes\n", ["sky", "wind"], 3),
        ("sun,low,no\nsun,high,no\nrain,low,yes\nrain,high,yes\n", ["column 1", "column 2"], 4),
        ("?,NA,a\n1.5,2,b\n2.5,3,a\n", ["column 1", "column 2"], 3),
        ("*,^a$,y\n1.5,2,a\n2.5,3,b\n", ["(*)", "(^a$)"], 2),
        ("x,x,,y\n1.5,2,3,a\n2.5,3,4,b\n", ["x", "x (2)", "column 3"], 2),
        ('"a\nb",c\n1.5,x\n2.5,y\n', ["a b"], 2),
        ("tags,size,y\na;b,1,u\nc;d,2,v\na;b,2,v\n", ["tags", "size"], 3),
        ("room\tsize\ty\nRoom 12\t1\tu\nRoom 13\t2\tv\nRoom 12\t2\tv\n", ["room", "size"], 3),
        ("phone\tsize\ty\n555 1234\t1\tu\n555 1235\t2\tv\n555 1234\t2\tv\n", ["phone", "size"], 3),
        ('size "home town" y\n1.5 "New York" a\n2.5 Rome b\n', ["size", "home town"], 2),
        ("x^2,1.5,a\nx^3,2.5,b\nx^2,1.5,b\n", ["column 1", "column 2"], 3),
        ("#ff0000,1.5,a\n#00ff00,2.5,b\n#ff0000,1.5,b\n", ["column 1", "column 2"], 3),
    ],
)
def test_header_and_separator(load, content, names, rows):
    data = load(content)
    assert (data.X.columns, len(data)) == (names, rows)


def test_options_override_the_layout(load):
    content = "junk\n1:2:3\n4:5:6\n7:8:9\n"
    assert load(content, skip_rows=1, separator=":", header=True).X.rows() == [(4, 5), (7, 8)]
    assert len(load("a,b\nc,d\ne,f\n", header=False)) == 3
    assert load("x,y\n1,Łódź\n".encode("cp1250"), encoding="cp1250").y[0] == "Łódź"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "no rows of data"),
        ("a,b,c\n", "no rows of data"),
        (text() + "1,2\n" + text(header=False), "line 62 has 2 fields, but the table has 4"),
        (text() + "1,2,3,a,b\n1,2,3\n", "line 62 has 5 fields"),
        ("1,2\n" + text(header=False), "line 1 has 2 fields"),
        ("a 1.5 2.5\n" + "b 1.5 2.5 3.5 x\n" * 5, "line 1 has 3 fields"),
        (text() + "77,1.", "line 62 has 2 fields.*cut off"),
        (text() + "77,1.5,1.5,small", "line 62.*'smallDoses'.*cut off"),
        (text() + '77,1.5,1.5,"small\n' + text(header=False), "line 62: a quote opens"),
        (text() + '77,1.5,1.5,"a"b\n', "line 62: a quoted cell"),
        ('a,b\n1,"x\ny"\n\n2,z\n3\n', "line 6 has 1 field"),
        (text(number=grouped("", ",")), "line 1 looks like 4 column names.*decimal comma"),
        ("about 5,2.5,1.5,a\n" + text(header=False).replace("-", ""), "--header or --no-header"),
        (gzip.compress(text().encode())[:-30], "gzip data is cut off"),
        ("<html><table>", "none of the formats"),
        (bytes(range(256)) * 4, "none of the formats"),
        ("1\n2\n3\n", "--separator"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_bad_files_are_refused_with_the_place_and_the_cause(load, content, message):
    with pytest.raises(DataError, match=f"data.csv: .*{message}"):
        load(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"absent\.csv: No such file"):
        read(tmp_path / "absent.csv")


def test_a_stray_quote_stays_in_its_cell(load):
    assert load('x,y\n1.5,5" nail\n2.5,6" nail\n').y.to_list() == ['5" nail', '6" nail']


@given(
    st.integers(1, 4).flatmap(
        lambda width: st.lists(
            st.lists(st.text('ab,"\n;é', max_size=4), min_size=width, max_size=width), min_size=1
        )
    ),
    st.integers(1, 5),
)
def test_splitting_undoes_writing_wherever_the_blocks_end(rows, lines_in_block):
    rows = [row for row in rows if any(row)] or [["a"]]
    written = io.StringIO()
    csv.writer(written, lineterminator="\n").writerows(rows)
    lines = written.getvalue().encode().splitlines(keepends=True)
    splitter = Splitter(",", dict.fromkeys("abcd"[: len(rows[0])], pl.String), 1)
    blocks = (b"".join(lines[at : at + lines_in_block]) for at in range(0, len(lines), lines_in_block))
    parts = splitter.split(blocks, 1) + splitter.split(blocks, len(lines))
    splitter.finish()
    assert [list(row) for row in pl.concat(cells for cells, _ in parts).fill_null("").rows()] == rows
    starts = [1 + sum(1 + "".join(row).count("\n") for row in rows[:at]) for at in range(len(rows))]
    assert [line for _, numbers in parts for line in numbers] == starts


@pytest.mark.parametrize("cell", ["#1042", "#ff0000", "#FF0000", "#élan"])
def test_a_row_that_opens_with_a_hash_is_read_or_refused_but_never_lost(load, cell):
    rows = [f"{cell},{number}.5,{'ab'[number % 2]}" for number in range(8)]
    for at in (0, 4, 7):
        padded = "\n".join([*rows[:at], rows[at] + ",,", *rows[at + 1 :], ""])
        assert len(load(padded)) == len(load("tag,size,kind\n" + padded)) == 8
    for broken in (cell, f"{cell},1.5", f"{cell},1,5,a"):
        with pytest.raises(DataError, match="line 6 has"):
            load("\n".join(["tag,size,kind", *rows[:4], broken, *rows[4:], ""]))


def test_rows_that_all_open_with_a_hash_show_their_separator(load):
    rows = "".join(f"#a{number};{number},5;{'ab'[number % 2]}\n" for number in range(8))
    data = load("tag, short;size, cm, wet;kind, true\n" + rows)
    assert (data.layout["separator"], len(data)) == ("semicolon", 8)


ODD_CELLS = [
    "",
    " ",
    " 7",
    "7 ",
    "+7",
    "007",
    "2.0",
    "1.234",
    "1e3",
    "NA",
    "nan",
    "inf",
    "x",
    "1.5x",
    "1,5",
    '"3"',
    '""',
    "9" * 20,
    "(4)",
    "Total",
]


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(4, 39), st.integers(0, 2), st.sampled_from(ODD_CELLS)), max_size=3),
    st.sampled_from(";\t"),
)
def test_parsing_numbers_early_changes_nothing(tmp_path_factory, changes, separator):
    rows = [[f"{at}.25", str(at % 3), str(at % 2)] for at in range(40)]
    for row, column, cell in changes:
        rows[row][column] = cell
    path = tmp_path_factory.getbasetemp() / "early.csv"
    path.write_text("".join(separator.join(row) + "\n" for row in [["a", "b", "y"], *rows]))

    def outcome():
        try:
            data = read(path)
        except DataError as error:
            return str(error)
        return data.X.schema, data.X.rows(), data.y.to_list(), data.schema, data.notes

    with mock.patch.object(source, "BLOCK_BYTES", 100):
        early = outcome()
        with mock.patch.object(delimited, "evident_type", return_value=pl.String):
            assert early == outcome()


def test_codes_that_open_like_numbers_stay_as_written(load, monkeypatch):
    codes = ["250.10", "428", "250.1", "038"] * 100 + [
        code for at in range(200) for code in ("428", f"V{at % 20}")
    ]
    text = "diagnosis,age,label\n" + "".join(f"{code},{at % 7},{at % 2}\n" for at, code in enumerate(codes))
    monkeypatch.setattr(source, "BLOCK_BYTES", 1000)
    assert load(text).X["diagnosis"].to_list() == codes
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert read("-").X["diagnosis"].to_list() == codes


def test_ids_that_open_like_counts_stay_as_written(load):
    ids = ["1"] * 200 + [f"{at:05}" for at in range(300)]
    text = "order_id,age,label\n" + "".join(f"{it},{at % 7},{at % 2}\n" for at, it in enumerate(ids))
    assert load(text).ids[0].to_list() == ids


@pytest.mark.parametrize("rows", [100, 9000])
def test_one_mark_among_whole_numbers_is_seen_at_any_length(load, rows):
    def text(cell):
        cells = [*range(rows), cell, 5]
        return "price;label\n" + "".join(f"{it};{at % 2}\n" for at, it in enumerate(cells))

    assert load(text("2,5")).X["price"][-2] == 2.5
    with pytest.raises(DataError, match="decimals or thousands"):
        load(text("1.234"))


@pytest.mark.parametrize("late", ["NA,1,a", '2.5,1,"two\nlines"', "# a note", "", "2.5,007,a", "1,2,3,4"])
def test_blocks_that_are_parsed_side_by_side_give_what_they_give_in_turn(load, monkeypatch, late):
    rows = [f"{at}.5,{at % 3},{'ab'[at % 2]}" for at in range(600)]
    text = "\n".join(["x,n,y", *rows[:300], *[late] * 9, *rows[300:], "Total,,"])

    def outcome():
        try:
            data = load(text)
        except DataError as error:
            return str(error)
        return data.X.rows(), data.y.to_list(), data.schema, data.notes, data.places.positions.tolist()

    monkeypatch.setattr(source, "BLOCK_BYTES", 100)
    in_turn = outcome()
    monkeypatch.setattr(delimited, "_THREADED_BYTES", 0)
    assert outcome() == in_turn


def test_empty_lines_are_not_padded_to_the_width_of_the_table(load):
    names = [f"c{at}" for at in range(50)]
    row = ",".join("a" * 50) + "\n"
    rows = row * 30 + "\n" * 5000 + row
    [(cells, _)] = Splitter(",", dict.fromkeys(names, pl.String), 1).split(iter([rows.encode()]), 1)
    assert cells.height == 32
    data = load(",".join(names) + "\n" + rows)
    assert (len(data), data.places[-1]) == (31, "line 5032")
    assert "Empty rows are skipped, the first at line 32." in data.notes
