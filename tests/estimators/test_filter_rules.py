"""The rules of a filtered search, as users give them."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin import AutoRegressor, KNeighborsClassifier, NearestNeighbors
from tests.oracle import search as oracle
from tests.search.rules import COMBINATIONS, allowed_by, draw_rules, nearest_allowed

ROWS = np.arange(5.0)[:, None]
SEARCH = NearestNeighbors(n_neighbors=3).fit(ROWS)
CODES = [2, None, 1, 2, 3]


def spelled(values):
    return [None if code is None else values[code - 1] for code in CODES]


DAYS = [date(1999, 12, 31), date(2024, 2, 29), date(2024, 3, 1)]
MOMENTS = [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (1, 2, 3)]
HUGE = [2**60, 2**60 + 1, 2**60 + 2]
SPELLINGS = {
    "numbers": [CODES, np.array(CODES, float), np.ma.masked_invalid(np.array(CODES, float))],
    "series of numbers": [pl.Series(CODES), pd.Series(CODES), pd.Series(CODES, dtype="Int8")],
    "huge numbers": [spelled(HUGE), pl.Series(spelled(HUGE)), pd.Series(spelled(HUGE), dtype="Int64")],
    "text": [
        spelled(["a", "nan", "é"]),
        ["nan", np.nan, "a", "nan", "é"],
        *(pl.Series(spelled(["a", "nan", "é"]), dtype=dtype) for dtype in (pl.String, pl.Categorical)),
        *(pd.Series(spelled(["a", "nan", "é"]), dtype=dtype) for dtype in (object, "string", "category")),
    ],
    "dates": [
        spelled(DAYS),
        pl.Series(spelled(DAYS)),
        pd.to_datetime(spelled(DAYS)),
        *(np.array(spelled(DAYS), f"datetime64[{unit}]") for unit in ("D", "ns")),
    ],
    "time zones": [
        spelled([moment.astimezone(timezone(timedelta(hours=5))) for moment in MOMENTS]),
        pl.Series(spelled(MOMENTS)).dt.convert_time_zone("Asia/Tokyo"),
        pd.Series(spelled(MOMENTS)),
    ],
    "durations": [spelled([timedelta(days) for days in (1, 2, 3)]), np.array(CODES, "timedelta64[D]")],
}


@pytest.mark.parametrize("name", ["same", "different", "before"])
@pytest.mark.parametrize("kind", SPELLINGS)
def test_keys_mean_the_same_however_they_are_stored(kind, name):
    allowed = allowed_by({name: (np.array(CODES, float),) * 2}, 5, 5)
    expected = nearest_allowed(np.abs(ROWS - ROWS.T), allowed, 3)
    for training in SPELLINGS[kind]:
        for asking in SPELLINGS[kind]:
            np.testing.assert_array_equal(SEARCH.kneighbors(ROWS, **{name: (training, asking)}), expected)


def test_keys_of_different_types_are_compared_without_rounding():
    ids = np.array([2**60 + 1, 2**60, 0, 0, 0])
    assert SEARCH.kneighbors([[0]], 2, False, same=(ids, np.array([2.0**60]))).tolist() == [[1, -1]]
    assert SEARCH.kneighbors([[0]], 2, False, same=(ids * 1.0, [2**60 + 1])).tolist() == [[-1, -1]]
    assert SEARCH.kneighbors([[0]], 2, False, same=(ids.tolist(), [2.0**60])).tolist() == [[1, -1]]
    assert SEARCH.kneighbors([[0]], 2, False, before=([2**70, 2**63, -1, 0.5, 3], [2**63])).tolist() == [
        [2, 3]
    ]
    times, never = np.arange(5).astype("datetime64[ns]"), np.array(["9999-12-31"], "datetime64[D]")
    assert SEARCH.kneighbors([[0]], 2, False, before=(times, never)).tolist() == [[0, 1]]


@pytest.mark.parametrize("wrap", [list, pl.Series, lambda values: pd.Series(values, dtype="boolean")])
def test_a_missing_value_in_a_mask_is_false(wrap):
    mask = wrap([False, None, True, False, True])
    assert SEARCH.kneighbors([[0]], return_distance=False, where=mask).tolist() == [[2, 4, -1]]


@pytest.mark.parametrize(
    "rules",
    [{"where": [False] * 5}, {"same": ([None] * 5, ["a"])}, {"before": (CODES, [None])}, {"max_distance": 0}],
)
def test_no_row_may_be_eligible(rules):
    np.testing.assert_array_equal(SEARCH.kneighbors([[0.5]], **rules), [[[np.inf] * 3], [[-1] * 3]])
    assert SEARCH.kneighbors_graph([[0.5]], **rules).nnz == 0


@pytest.mark.parametrize(
    ("rules", "error", "message"),
    [
        (
            {"where": [True] * 4},
            ValueError,
            "where needs one value for each of the 5 training rows, but has 4",
        ),
        ({"where": np.arange(5)}, TypeError, "True or False for each training row, but holds numbers"),
        ({"where": "price"}, ValueError, "but got 'price'"),
        ({"same": CODES}, TypeError, "same takes a pair of arrays"),
        ({"same": (CODES, [1, 2])}, ValueError, "each of the 1 queries, but has 2"),
        ({"same": (np.ones((5, 2)), [1])}, ValueError, r"shape \(5, 2\)"),
        ({"same": (CODES, ["1"])}, TypeError, "numbers for the training rows, but text for the queries"),
        ({"before": (spelled(DAYS), [2024])}, TypeError, "dates for the training rows, but numbers"),
        ({"different": ([1, "1", 2, 3, 4], [1])}, TypeError, "different mixes numbers and text"),
        ({"different": (CODES, [{}])}, TypeError, "takes numbers, text or dates"),
        ({"different": (CODES, [object()])}, TypeError, "takes numbers, text or dates"),
        *(({"max_distance": bad}, ValueError, "max_distance must be") for bad in (-1, np.nan, "1")),
    ],
)
def test_bad_rules_are_refused_by_name(rules, error, message):
    with pytest.raises(error, match=message):
        SEARCH.kneighbors([[0]], **rules)


@pytest.mark.parametrize("names", COMBINATIONS, ids="+".join)
def test_training_rows_as_queries(names):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, (80, 3))
    rules = draw_rules(rng, names, 80, 80)
    single = {name: rule if name == "where" else rule[0] for name, rule in rules.items()}
    both = {name: rule if name == "where" else (rule, rule) for name, rule in single.items()}
    matrix = oracle.distance_matrix(X, X, "manhattan")
    allowed = allowed_by(both, 80, 80) & ~np.eye(80, dtype=bool) & (matrix <= 5)
    model = NearestNeighbors(n_neighbors=4, metric="manhattan").fit(X[:60]).partial_fit(X[60:])
    distances, rows = nearest_allowed(matrix, allowed, 4)
    for given in (single, both):
        np.testing.assert_array_equal(model.kneighbors(**given, max_distance=5), (distances, rows))
    graph = model.kneighbors_graph(mode="distance", **single, max_distance=5)
    assert (graph.indices.tolist(), graph.data.tolist()) == (
        rows[rows >= 0].tolist(),
        distances[rows >= 0].tolist(),
    )
    np.testing.assert_array_equal(model.radius_neighbors_graph(radius=5, **single).toarray(), allowed)
    found = model.radius_neighbors(radius=5, return_distance=False, **single)
    assert [sorted(some) for some in found] == [np.flatnonzero(line).tolist() for line in allowed]


@pytest.mark.parametrize(
    "model", [AutoRegressor(), KNeighborsClassifier(scale="standard")], ids=["auto", "scaled"]
)
def test_a_model_filters_in_its_own_space(model):
    rng = np.random.default_rng(0)
    X, kinds = pl.DataFrame(rng.normal(size=(90, 3)) * [1, 10, 100]), rng.choice(["flat", "house"], 90)
    model.fit(X, rng.integers(3, size=90))
    every = model.kneighbors(X[:9], 90, return_distance=False)
    found = model.kneighbors(X[:9], 4, return_distance=False, same=(kinds, kinds[:9]))
    assert found.tolist() == [
        rows[kinds[rows] == kind][:4].tolist() for rows, kind in zip(every, kinds, strict=False)
    ]


@pytest.mark.parametrize(
    "method", ["kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"]
)
def test_only_a_long_verbose_search_shows_a_bar(method, capsys, monkeypatch):
    for verbose, quiet_seconds, shown in [(True, 1e9, False), (False, 0, False), (True, 0, True)]:
        monkeypatch.setattr("nearkin.runtime.progress._QUIET_SECONDS", quiet_seconds)
        getattr(SEARCH, method)(verbose=verbose)
        out, err = capsys.readouterr()
        assert not out
        assert "5/5" in err if shown else not err


def test_the_graph_works_in_a_subclass_that_knows_no_rules():
    class Doubling(NearestNeighbors):
        def kneighbors(self, X=None, n_neighbors=None, return_distance=True):
            distances, rows = super().kneighbors(X, n_neighbors)
            return 2 * distances, rows

    graph = Doubling(n_neighbors=1).fit([[0], [3]]).kneighbors_graph(mode="distance")
    assert graph.toarray().tolist() == [[0, 6], [6, 0]]
