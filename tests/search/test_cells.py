"""Skipping cells changes no answer, and the planner skips cells only where that pays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.metrics import resolve_metric
from nearkin.search.engine.rows import TrainingRows
from nearkin.search.indexes.dense import DenseIndex
from nearkin.search.strategies.cells import ByteCells, CellSearcher, ShortCells
from nearkin.search.strategies.direct import Direct
from nearkin.simd.isa import chosen, runnable
from tests.search import cases
from tests.search.forced import forced_index

EUCLIDEAN = resolve_metric("euclidean", {})


def with_cells(strategy, count):
    """Many small cells leave most rows to the bound, and few to the cells that are always scanned."""
    return type("ManyCells", (strategy,), {"cell_count": count})


def assert_exact(strategy, rows, queries, k, metric="euclidean", isa=None):
    index, direct = forced_index(strategy, rows, metric, isa), forced_index(Direct, rows, metric)
    found = index.nearest(queries, k, 2)
    cases.assert_matches_oracle(found, queries, rows, metric)
    np.testing.assert_equal(found, direct.nearest(queries, k))
    radii = found.distances[:, -1]
    np.testing.assert_equal(index.within(queries, radii, 2), direct.within(queries, radii))
    assert not index.planner.retried
    return index.planner.forced.searcher


def clusters(count, width):
    rng = np.random.default_rng(0)
    return 3 * rng.normal(size=(60, width))[rng.integers(60, size=count)] + rng.normal(size=(count, width))


@pytest.mark.parametrize("strategy", [ByteCells, ShortCells])
@pytest.mark.parametrize("kind", cases.KINDS)
def test_hard_data_in_cells_smaller_than_k(kind, strategy):
    assert_exact(with_cells(strategy, 512), *cases.draw(kind, 2000, 70, 5), 60)


@given(
    strategy=st.sampled_from([ByteCells, ShortCells]),
    kind=st.sampled_from(sorted(cases.KINDS)),
    metric=st.sampled_from(["euclidean", "cosine"]),
    cells=st.sampled_from([64, 192, 640]),
    count=st.integers(1, 2500),
    queries=st.integers(1, 40),
    width=st.integers(1, 12),
    k=st.integers(1, 200),
    seed=st.integers(0, 2**32),
)
def test_any_shape(strategy, kind, metric, cells, count, queries, width, k, seed):
    rows, asked = cases.draw(kind, count, queries, width, seed)
    assert_exact(with_cells(strategy, cells), rows, asked, min(k, count), metric)


@pytest.mark.parametrize("strategy", [ByteCells, ShortCells])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64])
def test_rows_that_lie_exactly_on_the_bound(strategy, dtype):
    """On a line the bound is met with equality, and on a lattice every k-th distance ties."""
    line = np.repeat(np.arange(256, dtype=dtype), 40).reshape(256, 40)
    assert_exact(with_cells(strategy, 128), line, line[::3], 91)
    lattice = np.indices((40, 40), dtype).reshape(2, -1).T
    assert_exact(with_cells(strategy, 512), lattice, lattice[::17], 70)


def test_empty_cells_and_cells_of_many_panels():
    rows, queries = cases.draw("copies", 6000, 9, 6)
    sizes = assert_exact(ByteCells, rows, queries, 1000).cells.sizes
    assert sizes.min() == 0
    assert sizes.max() > 700


@pytest.mark.parametrize("isa", runnable())
@pytest.mark.parametrize("strategy", [ByteCells, ShortCells])
def test_every_instruction_set(strategy, isa):
    rows, queries = cases.draw("few directions", 1500, 20, 21)
    assert_exact(with_cells(strategy, 256), rows, queries, 70, isa=runnable()[isa])


@pytest.mark.parametrize("strategy", [ByteCells, ShortCells])
@pytest.mark.parametrize("kind", ["normal", "extreme bytes", "heavy tails"])
def test_no_margin_exceeds_its_exact_value(strategy, kind):
    """The rows are so wide that float32 rounds their scores."""
    rows, _ = cases.draw(kind, 300, 0, 1500)
    searcher = forced_index(strategy, rows, "euclidean").planner.forced.searcher
    codes = searcher.quantizer.quantize(searcher.training.points(np.arange(len(rows)))).codes.astype(np.int64)
    cells, centres = searcher.cells, searcher.centres.codes.astype(np.int64)
    squares = (codes**2).sum(axis=1)[:, None] - 2 * codes @ centres.T + (centres**2).sum(axis=1)
    for cell, size in enumerate(cells.sizes):
        marked = cells.panels.ids[cells.first_panels[cell] * cells.panels.panel_rows :][:size]
        members = squares[np.maximum(marked, ~marked)]
        assert np.all(cells.margins[:, cell] <= members - members[:, [cell]])


def test_most_rows_of_clustered_data_are_skipped():
    rows = clusters(60_000, 30)
    strategy = ByteCells(TrainingRows(rows, EUCLIDEAN), chosen())
    assert strategy.build(1).scanned_share(rows[:50], 15) < 0.1


@pytest.mark.parametrize(("is_clustered", "count"), [(True, 1), (True, 100_000), (False, 100_000)])
def test_the_planner_builds_cells_only_for_many_queries_on_data_with_structure(is_clustered, count):
    rows = clusters(100_000, 40) if is_clustered else np.random.default_rng(0).normal(size=(100_000, 40))
    planner = DenseIndex(rows, EUCLIDEAN).planner
    uses_cells = is_clustered and count > 1
    assert isinstance(planner.plan(rows, np.arange(count), 15, 1, 0).searcher, CellSearcher) == uses_cells
    # Once they are built, they also serve a single query, and a radius search.
    assert isinstance(planner.plan(rows, np.arange(1), 15, 1, 0).searcher, CellSearcher) == uses_cells
    assert isinstance(planner.plan(rows, np.arange(count), 0, 1, 0).searcher, CellSearcher) == uses_cells
