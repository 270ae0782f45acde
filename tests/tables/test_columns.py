import datetime as dt
from pathlib import PurePath

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin.tables.columns import kind_of
from nearkin.tables.duplicates import group_duplicates
from nearkin.tables.encoding.features import find_features
from nearkin.tables.reading import read_like, read_table

NOON = dt.datetime(2024, 3, 1, 12)


@pytest.mark.parametrize(
    ("column", "kind", "cells"),
    [
        (pd.array([1, None], "Int64"), "number", [1, None]),
        (pd.array([True, None], "boolean"), "number", [1, None]),
        (pd.array(["a ", None], "string"), "text", ["a", None]),
        (pd.Categorical([7, None]), "text", ["7", None]),
        (["1.5", " "], "number", [1.5, None]),
        (["4", "?", "N/A"], "number", [4, None, None]),
        (["NA", "none"], "text", [None, "none"]),
        (["02139", "10001"], "text", ["02139", "10001"]),
        ([1.0, True, "many"], "text", ["1", "True", "many"]),
        ([1, "many"], "text", ["1", "many"]),
        (["2024-03-01", None], "date", ["2024-03-01", None]),
        ([NOON.date(), None], "date", ["2024-03-01", None]),
        (pd.to_datetime([NOON, None]).tz_localize("Asia/Tokyo"), "date", ["2024-03-01T03:00", None]),
        (pd.to_timedelta(["1min", None]), "number", [60, None]),
        (pd.Series([dt.timedelta(minutes=1), None], dtype=object), "number", [60, None]),
        ([dt.time(0, 1), None], "number", [60, None]),
        (pd.PeriodIndex(["2024-03", None], freq="M"), "date", ["2024-03-01", None]),
        (["?", " 2024-03-01 "], "date", [None, "2024-03-01"]),
        (["2024-03-01T12:00+09:00", "2024-03-01T12:00Z"], "date", ["2024-03-01T03:00", "2024-03-01T12:00"]),
        ([1, NOON.date()], "text", ["1", "2024-03-01"]),
        ([PurePath("a"), None], "text", ["a", None]),
        (["1_23", "12_3"], "text", ["1_23", "12_3"]),
        (pl.Series([True, None]), "number", [1, None]),
        (pl.Series(["b", None], dtype=pl.Enum(["a", "b"])), "text", ["b", None]),
        (pl.Series([1.5, None]).cast(pl.Decimal(5, 2)), "number", [1.5, None]),
        (pl.Series([dt.time(0, 1), None]), "number", [60, None]),
        (pl.Series([NOON, None]), "date", ["2024-03-01T12:00", None]),
    ],
)
def test_kinds(column, kind, cells):
    table = read_table((pl if isinstance(column, pl.Series) else pd).DataFrame({"a": column}))
    assert kind_of(table.columns[0]) == kind
    assert table.cells(slice(None))[:, 0].tolist() == cells


@pytest.mark.parametrize("wrap", [list, np.array])
def test_rows_that_mix_text_and_numbers(wrap):
    assert read_table(wrap([[1, "a"], [2, "b"]])).cells([1]).tolist() == [[2, "b"]]


def test_training_rows_are_copied():
    X = np.zeros((2, 1))
    table = read_table(X)
    X += 1
    assert not table.columns[0].any()


def test_queries_take_the_kinds_of_training():
    training = read_table(pd.DataFrame({"code": pd.Categorical([1, 2]), "size": [1, 2], "day": [NOON] * 2}))
    queries = pd.DataFrame({"day": ["2024-03-02"], "size": ["3"], "code": [2.0]})
    assert read_like(queries, training, [], True, "model").cells([0]).tolist() == [["2", 3, "2024-03-02"]]


@pytest.mark.parametrize("day", [5, "20240301", pd.Series([20240301], dtype=object), pd.Timedelta("1D")])
def test_only_dates_are_read_as_dates(day):
    training, queries = read_table(pd.DataFrame({"day": [NOON]})), pd.DataFrame({"day": day}, index=[0])
    with pytest.raises(ValueError, match="'day' should hold dates"):
        read_like(queries, training, [0], True, "model")
    assert read_like(queries, training, [], True, "model").cells([0]).tolist() == [[None]]


@pytest.mark.parametrize("names", [["a", 0], [2020, 2021], [1, 0], [("a", "x"), ("a", "y")]])
def test_names_need_not_be_text(names):
    frame = pd.DataFrame([[1, 2]], columns=names)
    read = read_like(frame.iloc[:, ::-1], read_table(frame), [0, 1], True, "model")
    assert read.cells([0]).tolist() == [[1, 2]]


def test_arrow_tables_have_names():
    assert read_table(pytest.importorskip("pyarrow").table({"size": [1]})).names == ["size"]


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match=r"X\.collect"):
        read_table(pl.LazyFrame({"a": [1]}))


def test_masked_cells_are_missing():
    X = np.ma.masked_equal([[1.5], [-999]], -999)
    assert read_table(X).cells(slice(None)).tolist() == [[1.5], [None]]


@pytest.mark.parametrize("cell", [["x", "y"], np.ones((2, 2)), {"a": 1}])
def test_nested_cells_are_refused(cell):
    with pytest.raises(TypeError, match=r"'a' holds (lists of other things|records)"):
        read_table(pd.DataFrame({"a": [None, cell]}))


def test_levels_in_another_case_are_known_and_others_are_unseen():
    (feature,) = find_features(read_table([["Red"], ["Red"], ["blue"]]), [0])
    assert feature.positions(read_table([["Red"], ["RED"], ["blue"], ["green"], [None]])).tolist() == [
        0,
        0,
        1,
        2,
        2,
    ]


def test_positions_stay_among_the_knots_for_the_least_and_greatest_floats():
    (feature,) = find_features(read_table([[-1.7e308], [0], [1e-320], [1], [1.7e308]]), [0])
    positions = feature.positions(read_table([[5e-321], [-np.inf], [np.inf], [-1e308], [np.nan]]))
    assert ((positions >= 0) & (positions <= len(feature.knots) - 1)).all()


def test_duplicates_are_told_from_rows_that_are_alike_by_chance():
    random = np.random.default_rng(0)
    rich, targets = np.tile(random.normal(size=(4, 100)), 3), np.tile(random.integers(2, size=100), 3)
    assert group_duplicates(list(rich), targets).tolist() == 3 * list(range(100))
    poor = random.integers(3, size=(4, 300))
    assert group_duplicates(list(poor), poor[0]).tolist() == list(range(300))
