"""The keys of a filtered search keep their order and their precision, whatever holds them."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin import NearestNeighbors

LEVELS = ["low", "medium", "high"]
INSTANTS = np.datetime64("2020-01-01", "ns") + np.arange(3)
LARGE = [2**60, 2**60 + 1, None]
ORDERED = pd.Categorical(LEVELS, LEVELS, ordered=True)


@pytest.fixture
def search():
    return NearestNeighbors(n_neighbors=2).fit([[0], [1], [2]])


@pytest.mark.parametrize(
    "ascending",
    [
        ORDERED,
        pd.Series(ORDERED),
        pd.Index(ORDERED),
        pd.Categorical([11, 12, 1], [11, 12, 1], ordered=True),
        pd.Categorical(["a", "b", "c"], ["c", "b", "a"]),
        pl.Series(LEVELS, dtype=pl.Enum(LEVELS)),
        list(INSTANTS),
        list(INSTANTS - INSTANTS[0]),
        list(pd.Series(INSTANTS)),
        list(pd.Series(INSTANTS - INSTANTS[0])),
        list(pd.DatetimeIndex(INSTANTS, tz="Asia/Tokyo")),
        pd.DatetimeIndex(INSTANTS, tz="Asia/Tokyo"),
        [*INSTANTS[:2], date(9999, 12, 31)],
    ],
)
def test_before_follows_the_order_of_the_keys(search, ascending):
    assert search.kneighbors(before=ascending)[1].tolist() == [[-1, -1], [0, -1], [1, 0]]


@pytest.mark.parametrize("keys", [pd.array(LARGE, "Int64"), pd.Index(LARGE, "Int64")])
def test_large_ids_beside_a_missing_one_stay_distinct(search, keys):
    assert (search.kneighbors(same=keys)[1] == -1).all()


def test_plain_queries_take_the_order_of_the_training_categories(search):
    keys = pl.Series(["low", None, "high"], dtype=pl.Enum(LEVELS)), ["medium", None]
    assert search.kneighbors([[2], [2]], before=keys)[1].tolist() == [[0, -1], [-1, -1]]


@pytest.mark.parametrize(
    ("asking", "message"),
    [
        (["huge"], "'huge', which is not among"),
        (pd.Categorical(["low"], LEVELS[::-1], ordered=True), "different ordered categories"),
    ],
)
def test_keys_with_no_place_in_the_order_are_refused(search, asking, message):
    with pytest.raises(ValueError, match=message):
        search.kneighbors([[0]], before=(ORDERED, asking))
