"""Halves a full scan whose queries are the training rows (a *self-join*), by scoring each pair once.

1. Each row searches only its nearest cells. The k-th distance found there is its *radius*.
2. The rows are packed in order of radius. Each finds all rows within its radius, among those before it.
3. Every pair found is offered to the lists of both its rows.

A row's true neighbour lies within its radius, and so within the larger radius of the two. The row with that
radius finds the pair. The metrics that cells serve give the same bits for a pair in either order.

That holds in a filtered search too, if its rules are mutual. A row that is excluded, or has too few eligible
rows in its cells, has no radius and is searched on its own.
"""

import threading
from dataclasses import dataclass

import numpy as np

from nearkin.runtime.jit import inlined, kernel
from nearkin.runtime.progress import advance, unreported
from nearkin.search.eligibility import Eligibility
from nearkin.search.engine.executor import execute
from nearkin.search.engine.jobs import NearestJob, RadiusJob
from nearkin.search.engine.planner import Planner, SearchPlan
from nearkin.search.engine.rows import TrainingRows, blocks, scattered
from nearkin.search.engine.sorting import comes_first
from nearkin.search.engine.strategy import Outcome, Precision, Searcher, Task
from nearkin.search.index import Matches, Neighbors
from nearkin.search.strategies.cells import ByteCells
from nearkin.search.strategies.scan import PackedScanSearcher

_TRIAL_QUERIES = 24
_LEAST_COST = 5e8  # of the full scan, in nanoseconds: a shorter one would not repay loading more kernels


def self_join(
    planner: Planner, queries: np.ndarray, k: int, threads: int, eligibility: Eligibility | None
) -> Neighbors | None:
    """Find the k nearest rows of each query, or return None if this is not a self-join that would pay."""
    training = planner.direct.training
    if not _is_large_self_join(planner, queries) or (eligibility and not eligibility.is_mutual()):
        return None
    everyone = np.arange(len(queries))
    scan = planner.plan(queries, everyone, k, threads, 0)
    if not isinstance(scan.searcher, PackedScanSearcher) or scan.precision > Precision.BYTES:
        return None
    cells = ByteCells(training, planner.direct.isa)
    nearby_cost = cells.approximate_cost(k, len(queries))
    spare = 0.45 * scan.cost - nearby_cost  # what the pairs that are found may cost
    if eligibility:
        spare -= 0.5 * scan.cost * eligibility.excluded().mean()
    # The trial needs the cells, which are wasted if it fails.
    if scan.cost < _LEAST_COST or spare < 5 * cells.partition_cost:
        return None
    planner.make_room(cells.nbytes + scan.searcher.panels.data.nbytes)
    nearby = SearchPlan(cells.build(threads).approximate(), nearby_cost, scan.budget, cells.precision)
    if _cost_of_matches(training, nearby, scan, k, eligibility) > spare:
        return None
    found = search_nearby(planner, nearby, k, threads, eligibility)
    del nearby
    complete(planner, scan, found, threads, eligibility)
    return found


def search_nearby(
    planner: Planner, nearby: SearchPlan, k: int, threads: int, eligibility: Eligibility | None = None
) -> Neighbors:
    """Step 1. A list stays part empty, with an infinite radius, if the cells hold too few rows."""
    training = planner.direct.training
    job = NearestJob(training.rows, training.metric, k, eligibility)
    job.found = Neighbors.unfilled(training.count, k)
    with unreported():
        execute(job, _FirstTry(nearby, planner), threads)
    return job.found


def complete(
    planner: Planner, scan: SearchPlan, found: Neighbors, threads: int, eligibility: Eligibility | None = None
) -> None:
    """Steps 2 and 3: turn lists of any distinct rows into those of the nearest."""
    assert isinstance(scan.searcher, PackedScanSearcher)
    training, radii, lock = planner.direct.training, found.distances[:, -1].copy(), threading.Lock()
    alone = np.flatnonzero(eligibility.excluded() | (radii == np.inf) if eligibility else [])
    radii[alone] = -1  # within which there is no row

    def offer(indices: np.ndarray, matches: Matches) -> None:
        with lock:
            _offer_pairs(indices, matches, found)
        advance(len(indices))

    half = scan._replace(searcher=_Triangle(scan.searcher, radii, threads), cost=scan.cost / 2)
    pairs = RadiusJob(training.rows, training.metric, radii, offer, eligibility)
    execute(pairs, _FirstTry(half, planner), threads)
    if eligibility:
        rest = NearestJob(training.rows[alone], training.metric, found.rows.shape[1], eligibility.of(alone))
        with unreported():
            execute(rest, planner, threads)
        found.distances[alone], found.rows[alone] = rest.found


def _is_large_self_join(planner: Planner, queries: np.ndarray) -> bool:
    training = planner.direct.training
    rows = training.rows
    return (
        queries.shape == rows.shape
        and training.subset is None
        and planner.direct.cost(1, len(rows)) > _LEAST_COST
        and ByteCells.applies(training)
        and (queries is rows or all(np.array_equal(queries[it], rows[it]) for it in blocks(*rows.shape)))
    )


def _cost_of_matches(
    training: TrainingRows, nearby: SearchPlan, scan: SearchPlan, k: int, eligibility: Eligibility | None
) -> float:
    """Try a few rows, to estimate the cost of all the pairs that lie within a radius."""
    sample = scattered(training.count, _TRIAL_QUERIES)
    queries, rules = training.rows[sample], eligibility and eligibility.of(sample)
    indices, counts = np.arange(len(queries)), []
    first = NearestJob(queries, training.metric, k, rules)
    first.found = Neighbors.unfilled(len(queries), k)
    radii = first.found.distances[:, -1]
    second = RadiusJob(
        queries, training.metric, radii, lambda _, matches: counts.append(len(matches.rows)), rules
    )
    with unreported():
        abandoned = len(first.search(nearby.searcher, indices, scan.budget))
        abandoned += len(second.search(scan.searcher, indices, scan.budget))
    matching = sum(counts) * training.count * (250 + 6 * training.measure_cost)
    return (matching + 2 * abandoned * scan.cost) / len(queries)


@dataclass
class _FirstTry:
    """Runs a given plan. The planner takes the queries that it abandons, and answers them from all rows."""

    first: SearchPlan
    planner: Planner

    def plan(
        self, queries: np.ndarray, pending: np.ndarray, k: int, threads: int, precision: int
    ) -> SearchPlan:
        return self.planner.plan(queries, pending, k, threads, precision) if precision else self.first


class _Triangle(Searcher):
    """Scans, for each task, the rows whose radius is at most the largest of its queries."""

    def __init__(self, scan: PackedScanSearcher, radii: np.ndarray, threads: int) -> None:
        order = np.argsort(radii).astype(np.int32)
        self._scan, self._radii, self._ascending = scan.repacked(order, threads), radii, radii[order]

    def most_queries(self, k: int) -> int:
        return self._scan.most_queries(k)

    def arrange(self, queries: np.ndarray, indices: np.ndarray, threads: int) -> np.ndarray:
        """The longest tasks go first, so that the threads finish together."""
        return indices[np.argsort(-self._radii[indices])]

    def search(self, task: Task) -> Outcome:
        assert task.radii is not None
        rows = int(self._ascending.searchsorted(task.radii.max(), "right"))
        return self._scan.part(slice(0, -(-rows // self._scan.panels.panel_rows))).search(task)


@inlined
def _offer(distances: np.ndarray, rows: np.ndarray, distance: float, row: int) -> None:
    """Insert a row into a sorted list, unless it is too far or is there already."""
    at = len(rows)
    while at and comes_first(distance, row, distances[at - 1], rows[at - 1]):
        at -= 1
    if at == len(rows) or (at and rows[at - 1] == row):
        return
    for later in range(len(rows) - 1, at, -1):
        distances[later], rows[later] = distances[later - 1], rows[later - 1]
    distances[at], rows[at] = distance, row


@kernel
def _offer_pairs(queries: np.ndarray, matches: Matches, found: Neighbors) -> None:
    for number, query in enumerate(queries):
        for at in range(matches.offsets[number], matches.offsets[number + 1]):
            distance, row = matches.distances[at], matches.rows[at]
            _offer(found.distances[query], found.rows[query], distance, row)
            _offer(found.distances[row], found.rows[row], distance, query)
