"""Prefix filtering of sparse rows gives the very answers of measuring every row."""

import math

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin.metrics import resolve_metric
from nearkin.search import accept_rows
from nearkin.search.engine.planner import SearchPlan
from nearkin.search.engine.strategy import Precision
from nearkin.search.indexes.sparse import SparseIndex
from nearkin.search.strategies.direct import Direct
from nearkin.search.strategies.inverted import InvertedSearcher
from nearkin.search.strategies.prefix import PrefixSearcher
from tests.search import cases, rules
from tests.search.forced import forced_index

METRICS = ["euclidean", "manhattan", "cosine"]


class PrefixFirst(SparseIndex):
    budget = math.inf

    def plan(self, queries, pending, k, threads, precision):
        if precision:
            return super().plan(queries, pending, k, threads, precision)
        return SearchPlan(
            PrefixSearcher(InvertedSearcher(self.rows, self.metric)), 1, self.budget, Precision.SKETCH
        )


def index_of(rows, metric, kind=PrefixFirst):
    resolved = resolve_metric(metric, None)
    return kind(accept_rows(sparse.csr_array(rows), resolved), resolved)


def thinned(rows, queries):
    """As in text, a few columns are common, and a query is a row with some entries changed."""
    rng, width = np.random.default_rng(0), rows.shape[1]
    used = rng.random(rows.shape) < 2 / (3 + np.arange(width))
    rows = rows * used
    return rows, np.where(rng.random(queries.shape) < 0.03, queries, rows[: len(queries)])


def assert_exact(rows, queries, k, metric, budget=math.inf):
    index = index_of(rows, metric)
    index.budget = budget
    found = index.nearest(sparse.csr_array(queries), k)
    np.testing.assert_equal(found, forced_index(Direct, rows, metric).nearest(queries, k))
    return found


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", cases.KINDS)
def test_hard_data(kind, metric):
    rows, queries = thinned(*cases.draw(kind, 400, 30, 90))
    for k in (1, 6):
        assert_exact(rows, queries, k, metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("k", "budget"), [(1, math.inf), (70, math.inf), (3, 2000.0)])
def test_rows_of_one_length_match_the_oracle(metric, k, budget):
    rows, queries = thinned(*cases.draw("normal", 900, 40, 150))
    rows = rows[rows.any(axis=1)]
    rows /= np.linalg.norm(rows, 1 if metric == "manhattan" else 2, axis=1, keepdims=True)
    cases.assert_matches_oracle(assert_exact(rows, queries, k, metric, budget), queries, rows, metric)


@pytest.mark.parametrize("names", [(), *((name,) for name in rules.NAMES)])
def test_rules_and_radii(names):
    rng = np.random.default_rng(0)
    rows, queries = thinned(*np.split(rng.integers(1, 4, (540, 80)).astype(float), [500]))
    chosen = rules.draw_rules(rng, names, len(rows), len(queries))
    matrix = cdist(queries, rows, "cityblock")
    rules.check_index(index_of(rows, "manhattan"), sparse.csr_array(queries), matrix, chosen, 2, 7.0)


def test_only_a_large_search_of_short_rows_is_pruned():
    def first_searcher(entries, queries):
        rows = 1.0 * (np.random.default_rng(0).random((9000, 100)) < entries / 100)
        index = index_of(rows, "cosine", SparseIndex)
        return type(index.plan(rows, np.arange(queries), 1, 1, 0).searcher)

    assert first_searcher(5, 9000) is PrefixSearcher
    assert first_searcher(5, 10) is first_searcher(40, 9000) is InvertedSearcher
