"""A filtered search gives what an unfiltered one gives on the eligible rows, on every index and strategy."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from nearkin.metrics import resolve_metric
from nearkin.runtime.progress import watching
from nearkin.search import PrecomputedIndex, build_index, subsets
from nearkin.search.engine.planner import SearchPlan
from nearkin.search.indexes.deduplicated import DeduplicatedIndex
from nearkin.search.indexes.dense import DenseIndex
from nearkin.search.indexes.segmented import SegmentedIndex
from nearkin.search.strategies import self_join
from nearkin.search.strategies.cells import CellSearcher
from nearkin.search.strategies.missing_values import MissingValueScan
from nearkin.search.strategies.scan import ByteScan
from nearkin.search.strategies.sketch import SketchScan
from nearkin.search.strategies.tree import TreeSearcher
from nearkin.search.subsets import SubsetCost, split_search
from tests.oracle import search as oracle
from tests.search.cases import draw
from tests.search.forced import STRATEGIES, AlwaysShortlists, forced_index
from tests.search.rules import (
    COMBINATIONS,
    allowed_by,
    check_index,
    draw_rules,
    eligibility_of,
    nearest_allowed,
)

ROWS, QUERIES = 600, 70
EAGER = SubsetCost(pairs_per_row=2, fixed_rows=32)  # so that small tables are split as large ones are


def check_all_rules(index, queries, matrix, seed, radius=None):
    rng = np.random.default_rng(seed)
    for names in COMBINATIONS:
        rules = draw_rules(rng, names, *matrix.shape[::-1])
        check_index(index, queries, matrix, rules, int(rng.choice([1, 4, 20, 80])), radius)


def distances_of(index, queries):
    """From an unfiltered search, for metrics whose ties the oracle would round differently."""
    found, matrix = index.nearest(queries, index.shape[0]), np.empty((queries.shape[0], index.shape[0]))
    np.put_along_axis(matrix, found.rows, found.distances, axis=1)
    return matrix


@pytest.mark.parametrize("kind", ["normal", "mass ties", "heavy tails"])
@pytest.mark.parametrize("strategy", [*STRATEGIES, MissingValueScan])
def test_every_strategy_skips_ineligible_rows(strategy, kind):
    rows, queries = draw(kind, ROWS, QUERIES, 16 if issubclass(strategy, SketchScan) else 5)
    metric = "nan_euclidean" if strategy is MissingValueScan else "euclidean"
    index = forced_index(strategy, rows, metric)
    index._subset_cost = None  # a subset would have a planner of its own
    check_all_rules(index, queries, distances_of(index, queries), 0)


@pytest.mark.parametrize("names", COMBINATIONS, ids="+".join)
def test_a_packet_skips_ineligible_rows_so_that_its_queries_need_not_descend_alone(names, monkeypatch):
    rows, queries = draw("normal", 3000, QUERIES, 2)
    index, alone, search = forced_index(AlwaysShortlists, rows, "euclidean"), [], TreeSearcher.search
    monkeypatch.setattr(
        TreeSearcher, "search", lambda tree, task: alone.extend(task.queries) or search(tree, task)
    )
    index._subset_cost, rules = None, draw_rules(np.random.default_rng(0), names, 3000, QUERIES)
    check_index(index, queries, oracle.distance_matrix(queries, rows), rules, 5)
    assert len(alone) <= 2  # a near tie may leave a list unproven


@pytest.mark.parametrize(
    ("cost", "lists"),
    [(None, False), (EAGER, False), (SubsetCost(), True)],
    ids=["whole", "subsets", "lists"],
)
@pytest.mark.parametrize("form", ["dense", "sparse", "sparse queries", "duplicates", "scipy", "segments"])
def test_every_index_honours_every_rule(form, cost, lists):
    rows, queries = draw("mass ties", ROWS, QUERIES, 3 if form == "duplicates" else 8)
    matrix, metric = oracle.distance_matrix(queries, rows, "manhattan"), resolve_metric("manhattan")
    if form == "scipy":
        metric, matrix = (
            resolve_metric("sqeuclidean", {"w": np.ones(8)}),
            oracle.distance_matrix(queries, rows, "sqeuclidean"),
        )
    index = build_index(csr_array(rows) if form == "sparse" else rows, metric)
    assert isinstance(index, DeduplicatedIndex) == (form == "duplicates")
    index._subset_cost, index._measures_lists = cost, index._measures_lists and lists
    if form == "segments":
        index = SegmentedIndex([build_index(part, metric) for part in np.split(rows, [10, 500])], "cpu")
        index._merging_cost = np.inf
        for segment in index.segments:
            segment._subset_cost = cost
    check_all_rules(index, csr_array(queries) if form == "sparse queries" else queries, matrix, 1, radius=3)


@pytest.mark.parametrize("kind", ["normal", "mass ties"])
@pytest.mark.parametrize("names", COMBINATIONS, ids="+".join)
def test_a_self_join_takes_mutual_rules(names, kind):
    rng, rows = np.random.default_rng(len(names)), draw(kind, 400, 0, 6)[0]
    index = DenseIndex(rows, resolve_metric("euclidean"))
    rules = draw_rules(rng, names, 400, 400)
    assert eligibility_of(rules, 400, 400).is_mutual() == (names == ("where",))
    rules = {name: rule if name == "where" else (rule[0], rule[0]) for name, rule in rules.items()}
    eligibility, planner = eligibility_of(rules, 400, 400), index.planner
    assert eligibility.is_mutual() == ("before" not in names)
    if eligibility.is_mutual():
        training, isa = planner.direct.training, planner.direct.isa
        nearby = SearchPlan(CellSearcher(training, isa, ByteScan.dtype, 128, 1).approximate(), 1e9, np.inf, 1)
        found = self_join.search_nearby(planner, nearby, 7, 2, eligibility)
        scan = SearchPlan(ByteScan(training, isa).build(1), 4e9, np.inf, 1)
        self_join.complete(planner, scan, found, 2, eligibility)
        expected = nearest_allowed(distances_of(index, rows), allowed_by(rules, 400, 400), 7)
        np.testing.assert_array_equal(found, expected)


def test_precomputed_distances():
    rng = np.random.default_rng(0)
    index, matrix = PrecomputedIndex(np.ones((200, 200))), rng.integers(1, 30, (40, 200)).astype(float)
    check_all_rules(index, matrix, matrix, 2, radius=9)
    for names in COMBINATIONS:  # in a graph, a row with no stored distance is not eligible
        rules = draw_rules(rng, names, 200, 40)
        found = index.nearest(csr_array(matrix * (matrix < 9)), 5, 1, eligibility_of(rules, 200, 40))
        np.testing.assert_array_equal(
            found, nearest_allowed(matrix, allowed_by(rules, 200, 40) & (matrix < 9), 5)
        )


@pytest.mark.parametrize("cost", [None, SubsetCost()], ids=["whole", "lists"])
@pytest.mark.parametrize("segments", [1, 3])
@pytest.mark.parametrize("metric", ["cosine", "braycurtis"])
def test_zero_rows_which_tie_or_have_no_distance(metric, segments, cost):
    rows, queries = map(np.abs, draw("zero rows", 150, 40, 4))
    index = build_index(rows, resolve_metric(metric))
    matrix = distances_of(index, queries)
    if segments > 1:
        index = SegmentedIndex([build_index(part, index.metric) for part in np.split(rows, segments)], "cpu")
        index._merging_cost = np.inf
    for segment in getattr(index, "segments", [index]):
        segment._subset_cost = cost
    check_all_rules(index, queries, matrix, 3)


@pytest.mark.parametrize("names", COMBINATIONS, ids="+".join)
def test_parts_hold_each_query_once_with_all_its_rows(names):
    for seed in range(5):
        rules = draw_rules(np.random.default_rng(seed), names, ROWS, 300)
        allowed, parts = (
            allowed_by(rules, ROWS, 300),
            list(split_search(eligibility_of(rules, ROWS, 300), EAGER, lambda _, odd=seed % 2: odd)),
        )
        assert sorted(np.concatenate([part.queries for part in parts])) == list(range(300))
        for queries, rows, _ in parts:
            assert rows is None or allowed[np.ix_(queries, rows)].sum() == allowed[queries].sum()


@pytest.mark.parametrize(("share", "is_sorted"), [(0.5, False), (0.002, True)])
def test_the_keys_are_sorted_for_one_query_only_if_few_rows_are_eligible(share, is_sorted, monkeypatch):
    rows, queries = draw("normal", 5000, 1, 4)
    calls, batches = [], subsets._batches
    monkeypatch.setattr(subsets, "_batches", lambda *given: calls.append(given) or batches(*given))
    rules = {"where": np.random.default_rng(0).random(5000) < share}
    index = build_index(rows, resolve_metric("euclidean"))
    check_index(index, queries, oracle.distance_matrix(queries, rows), rules, 5)
    assert bool(calls) == is_sorted


@pytest.mark.parametrize("clustered", [False, True])
def test_a_large_group_is_set_aside_only_if_it_crowds_its_queries(clustered, monkeypatch):
    groups = np.arange(2000) % 10
    rows = np.random.default_rng(0).normal(size=(2000, 2)) + clustered * 100 * groups[:, None]
    index, sizes = build_index(rows, resolve_metric("euclidean")), []
    subset, index._subset_cost = index._subset, EAGER
    monkeypatch.setattr(index, "_subset", lambda some: sizes.append(len(some)) or subset(some))
    rules = {"different": (groups, groups[:200])}
    check_index(index, rows[:200], oracle.distance_matrix(rows[:200], rows), rules, 5)
    assert sizes == [1800] * 10 * clustered


@pytest.mark.parametrize("width", [3, 8])
def test_progress_counts_each_query_once(width):
    rows, queries = draw("mass ties", ROWS, 200, width)
    index, rng = build_index(rows, resolve_metric("cosine")), np.random.default_rng(0)
    index._subset_cost = EAGER
    for names in COMBINATIONS:
        with watching((counts := []).append):
            index.nearest(queries, 5, 2, eligibility_of(draw_rules(rng, names, ROWS, 200), ROWS, 200))
        assert sum(counts) == 200
