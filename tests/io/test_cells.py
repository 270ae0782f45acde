import unicodedata
from datetime import date, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin import DataError
from nearkin.tables.parsing import dates, markers, numbers


@pytest.fixture
def column(load):
    """Read these cells as the column x of a file."""

    def values(cells, separator="\t", **options):
        lines = [separator.join(row) for row in [("x", "y"), *((cell, "a") for cell in cells)]]
        return load("\n".join(lines), target="y", keep="x", header=True, **options).X["x"].to_list()

    return values


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2 ", "+3", "4.0"], [1, 2, 3, 4]),
        (["1.5", "?", "NA", "n/a", "#DIV/0!", "NaN", "", "-"], [1.5, *[None] * 7]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1,23,456.5", "7"], [123456.5, 7]),
        (["(12.5)", "3.5-", "\N{MINUS SIGN}1", "\uff11\uff12"], [-12.5, -3.5, -1, 12]),
        (["$1,200.50", "-$3", "$4"], [1200.5, -3, 4]),
        (["12,5 %", "3%"], [12.5, 3]),
        (["12 kg", "3.5kg"], [12, 3.5]),
        (["USD 12", "-USD 3.50", "(USD 4)", "7 USD"], [12, -3.5, -4, 7]),
        (["Rs. 12", "Rs.50", "Rs 1,200"], [12, 50, 1200]),
        ([str(2**60 + 1), "1"], [2**60 + 1, 1]),
        (["TRUE", "false", "?"], [True, False, None]),
        (["0", "1", "2", "3+", "3+", "1"], ["0", "1", "2", "3+", "3+", "1"]),
        (["none", "1", "2"], ["none", "1", "2"]),
        (["1 Main", "2 High", "3 Elm"], ["1 Main", "2 High", "3 Elm"]),
        (["NA", "DE", "FR", ""], ["NA", "DE", "FR", None]),
        (["NA", "male", "None", "?"], [None, "male", "None", None]),
        (["Paris", "Paris", "PARIS", "paris."], ["Paris"] * 4),
        (["a", "A", "Aa", "AA"], ["a", "A", "Aa", "AA"]),
        (["AaBb", "AABb", "AABB", "aabb"], ["AaBb", "AABb", "AABB", "aabb"]),
        (["2024-01-31", "2024/2/1", "NA"], [date(2024, 1, 31), date(2024, 2, 1), None]),
        (["31/01/2024", "1/2/24"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/1999", "2/1/99"], [date(1999, 1, 31), date(1999, 2, 1)]),
        (["01.02.2024"], [date(2024, 2, 1)]),
        (["31 Jan 2024", "1-FEB-24"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["January 31, 2024"], [date(2024, 1, 31)]),
        (["2024-01-31T10:00:00+02:00", "2024-01-31"], [datetime(2024, 1, 31, 8), datetime(2024, 1, 31)]),
        (["1/31/2024 3:04 PM"], [datetime(2024, 1, 31, 15, 4)]),
    ],
)
def test_cells_get_their_real_type(column, cells, expected):
    values = column(cells)
    assert values == expected
    assert [isinstance(value, str) for value in values] == [isinstance(value, str) for value in expected]


@pytest.mark.parametrize(
    ("cells", "message", "option", "settled"),
    [
        (["1,234", "12"], "line 2.*'1,234'.*--decimal", {"decimal": ","}, [1.234, 12]),
        (["1,234", "12"], "--decimal", {"decimal": "."}, [1234, 12]),
        (["01/02/2024"], "line 2.*--dates", {"dates": "month-first"}, [date(2024, 1, 2)]),
        (["1.5", "2.5", "about 3"], "line 4.*'about 3'.*--missing", {"missing": "about 3"}, [1.5, 2.5, None]),
        (["1.5", "2.5", "x"], "--text", {"text": "x"}, ["1.5", "2.5", "x"]),
        (["1.5", "2.5", "3,5"], "line 4.*'3,5'", {"missing": "3,5"}, [1.5, 2.5, None]),
        (["1.5", "inf"], "line 3.*not a finite", {"missing": "inf"}, [1.5, None]),
    ],
)
def test_an_unsure_cell_is_refused_with_the_option_that_settles_it(column, cells, message, option, settled):
    with pytest.raises(DataError, match=message):
        column(cells)
    assert column(cells, **option) == settled


def test_points_are_unsure_between_semicolons(column):
    with pytest.raises(DataError, match="--decimal"):
        column(["1.234", "5.678"], separator=";")


def test_mixed_units_and_impossible_dates_are_refused(column):
    with pytest.raises(DataError, match=r"line 22.*'500 g'.*'kg'"):
        column([f"{weight} kg" for weight in range(20)] + ["500 g"])
    with pytest.raises(DataError, match=r"line 3.*not a date"):
        column(["2024-01-31", "2024-02-31"])


def test_a_rare_slip_in_a_long_column_is_found(column):
    with pytest.raises(DataError, match=r"line 3003.*'1O'"):
        column([*map(str, range(3001)), "1O", *map(str, range(9000))])


def test_a_numeric_marker_matches_however_it_is_written(column):
    assert column(["1.5", "-999", "-999.0"], missing=["-999"]) == [1.5, None, None]


@given(
    st.lists(st.decimals(-(10**9), 10**9, places=4), min_size=1), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_numbers_survive_any_convention(values, marks):
    written = pl.Series([f"{value:,f}".translate(str.maketrans(",.", marks)) for value in values])
    assert numbers.fits(written, marks[1]).all()
    assert numbers.parse_plain(numbers.to_plain(written, marks[1])).to_list() == list(map(float, values))


@given(
    st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=5),
    st.sampled_from([dates.YEAR_FIRST, dates.DAY_FIRST, dates.MONTH_FIRST]),
    st.sampled_from("-/."),
    st.sampled_from(["", " %H:%M", " %H:%M:%S", "T%H:%M:%S.%f", "T%H:%M:%SZ"]),
)
def test_dates_in_digits_are_parsed_as_python_parses_them(moments, day, mark, time):
    form = day.replace("-", mark) + time
    written = [moment.strftime(form) for moment in moments]
    parsed = dates.parse(pl.Series(written), day).cast(pl.Datetime).to_list()
    assert parsed == [datetime.strptime(text, form) for text in written]


def test_long_columns_are_read_alike_and_the_first_fault_is_named(load, monkeypatch):
    rows = "".join(f"{at}.5,{at % 9},{at % 28 + 1}/1/2024,k{at % 50},{'ab'[at % 2]}\n" for at in range(99))
    content = "a,b,day,code,y\n" + rows + "NA,(3),2/1/24, k1,b\n"
    usual = load(content)
    monkeypatch.setattr("nearkin.tables.parsing.raw_column._THREADED_ROWS", 10)
    monkeypatch.setattr("nearkin.tables.parsing.raw_column._SAMPLE_ROWS", 40)
    assert load(content).X.equals(usual.X)
    assert usual.X.row(-1) == (None, -3, date(2024, 1, 2), "k1")
    with pytest.raises(DataError, match="line 102: column 'a' holds 'x'"):
        load(content + "x,y,32/1/2024,k1,a\n")


@given(
    st.lists(
        st.text(" \t\0\xa0\u200b\x1f?NAae\u0301", max_size=3) | st.sampled_from(["N/A", " null"]), min_size=1
    )
)
def test_text_is_trimmed_and_normalised(cells):
    trimmed = [unicodedata.normalize("NFC", cell.strip(markers.PADDING)) for cell in cells]
    expected = [None if text in ("", "?", "N/A", "NaN", "null") else text for text in trimmed]
    assert markers.clean_text(pl.Series(cells)).to_list() == expected


def test_a_cell_with_a_control_character_has_one_shape(column):
    cells = ["2024-01-30\x1f2024-01-31", "2024-02-01\x1f2024-02-02"]
    assert column(cells) == cells


@pytest.mark.parametrize(("late", "expected"), [(" Rome", "Rome"), ("ROME", "Rome"), ("N/A", None)])
def test_a_spelling_that_the_sample_misses_is_tidied(column, late, expected):
    values = column(["Rome", "Oslo"] * 3000 + [late, "Oslo"])
    assert values[-3:] == ["Oslo", expected, "Oslo"]
