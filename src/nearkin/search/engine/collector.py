"""Turns a filter's approximate scores into exact answers: the second half of filter-and-refine.

A *score* is a filter's float32 estimate of a distance, to some power. Each query has a *threshold*: a row
that scores higher provably does not belong in the answer. A row within it is a *hit*, and waits as a
*candidate*. Better hits lower the threshold, which discards earlier candidates. Those that remain are
*verified*: measured exactly, and merged into the results.

A strategy's kernel calls, for each query:

    start_query(...)
    for each batch of hits:
        if add_hits(...):
            prune(..., last=False)
    prune(..., last=True)

A candidate is stored as its row number, or as ~row if its point was clipped. The score of a clipped point is
only a lower bound, so it never lowers a threshold. A *key* is the bits of an exact distance as an int64,
which sort as the distance does. A threshold of -inf marks a query as abandoned.

In a filtered search, `add_hits` and `verify` drop the rows that are not eligible. So a strategy must take a
threshold only from the collector, and a query may end with fewer than k rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import inlined, subroutine
from nearkin.search.eligibility import is_eligible
from nearkin.search.engine.rows import round_up
from nearkin.search.engine.sorting import WORK_LINES, about_kth_score, comes_first, sort_pairs
from nearkin.search.index import Neighbors
from nearkin.simd.intrinsics import (
    LANES,
    address_of,
    call,
    double_from_bits,
    keep_up_to,
    lowest_bit,
    take_hits,
)
from nearkin.simd.routine import address, aligned_empty
from nearkin.simd.tile import MOST_LANES

HIT_COST = 6.0  # nanoseconds
ANY_KEY = 2**63 - 1  # above the key of NaN, so that undefined distances can fill a list too
_SPARE = MOST_LANES + LANES  # room for one more panel of hits, which are written in whole vectors
_LARGEST_SURE_SCORE = 1e37  # a higher float32 score may have saturated
_MOST_KEPT_SORTED = 64  # with a larger k, selecting now and then is cheaper than inserting every hit

# What is known of one query. Errors and slacks are distances in the quantizer's units.
STATE = np.dtype(
    [
        ("waiting", "i4"),  # the number of candidates
        ("prune_at", "i4"),  # so many candidates make `prune` due
        ("found", "i8"),  # the number of rows in the results
        ("worst_key", "i8"),  # a verified row must not exceed this: the radius, or the k-th distance so far
        ("quantization_error", "f8"),  # of the query, as in `Quantized`
        ("clipping_error", "f8"),
        ("slack_below", "f8"),  # a true distance is at most this far below the distance of the codes
        ("slack_above", "f8"),  # and at most this far above it
        # For degrees 1 and 2, the k-th score s gives the threshold linear * s + root * sqrt(s) + constant.
        ("linear", "f4"),
        ("root", "f4"),
        ("constant", "f4"),
        ("spent", "f8"),  # nanoseconds on hits and verification, to compare with the budget
        ("rule", "i8"),  # the address that `is_eligible` takes, or 0 if every row is eligible
    ],
    align=True,
)
_FRESH_STATE = np.zeros(1, STATE)
_FRESH_STATE["worst_key"] = np.float64(np.inf).view(np.int64)


class ErrorBounds(NamedTuple):
    """How far a filter's scores can be from true distances. Distances are in the quantizer's units."""

    degree: float  # a score estimates the distance to this power
    score_error: float  # absolute
    stretch: float  # 1 + the relative error of a score's root
    scale: float  # converts the metric's distance, or if `squared` its root, to these units
    squared: bool
    slack: float  # the absolute error of a distance that all queries share
    quantization_weight: float  # a query adds its quantization error to that, times this
    clipping_weight: float = 0.0  # and its clipping error, times this


class Verifier(NamedTuple):
    """What it takes to measure rows against the queries of a task."""

    routine: int  # the address of a compiled `Measure` or `SparseMeasure`
    table: np.ndarray  # its description of the training rows
    cost: float  # of one distance
    queries: int  # an address, so that one kernel serves every type of value
    query_bytes: int
    statistics: np.ndarray  # of the queries
    work: np.ndarray  # line 0 takes keys, line 1 takes rows, and the rest is scratch space for `sort_pairs`


class ResultBuffers(NamedTuple):
    """Where verified rows go.

    In a search for the k nearest, the rows of a task's query q start at query_indices[q] * k.
    In a radius search k is 0. Matches are then appended as they are found, and `query_indices` takes the
    query of each. Its last element counts them, including those for which there was no room.
    """

    k: int
    keys: np.ndarray
    rows: np.ndarray
    query_indices: np.ndarray

    @classmethod
    def for_nearest(cls, found: Neighbors, query_indices: np.ndarray) -> "ResultBuffers":
        return cls(
            found.rows.shape[1], found.distances.ravel().view(np.int64), found.rows.ravel(), query_indices
        )

    @classmethod
    def for_radius(cls, room: int) -> "ResultBuffers":
        buffers = cls(0, np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room + 1, np.int64))
        buffers.query_indices[-1] = 0
        return buffers


class CandidatePool(NamedTuple):
    """The thresholds and the waiting candidates of a task's queries."""

    bounds: ErrorBounds
    budget: float
    buffer_mask: int  # query & buffer_mask is its line in the last three arrays
    states: np.ndarray
    thresholds: np.ndarray
    scores: np.ndarray
    rows: np.ndarray
    best: np.ndarray  # for a small k, the lowest scores in order, so that every hit can lower the threshold

    def abandoned(self) -> np.ndarray:
        return self.thresholds[: len(self.states)] < 0


def most_candidates(k: int) -> int:
    return 3 * k + 400


def new_states(count: int, radii: np.ndarray | None, rules: np.ndarray | None) -> np.ndarray:
    """The caller must keep `rules` alive."""
    states = _FRESH_STATE.repeat(count)
    if rules is not None:
        states["rule"] = address(rules) + rules.strides[0] * np.arange(count)
    if radii is not None:
        states["worst_key"] = (radii + 0.0).view(np.int64)  # the sum turns -0.0 into 0.0
    return states


def new_verifier(
    routine: int, table: np.ndarray, cost: float, queries: np.ndarray, statistics: np.ndarray, k: int
) -> Verifier:
    """The caller must keep `queries` alive."""
    work = np.empty((WORK_LINES, most_candidates(k) + 1), np.int64)
    return Verifier(routine, table, cost, address(queries), queries.strides[0], statistics, work)


def new_pool(
    states: np.ndarray, bounds: ErrorBounds, k: int, budget: float, one_by_one: bool = False
) -> CandidatePool:
    """Queries that are searched `one_by_one` share one buffer of candidates."""
    buffers = 1 if one_by_one else len(states)
    return CandidatePool(
        bounds=bounds,
        budget=budget,
        buffer_mask=0 if one_by_one else -1,
        states=states,
        thresholds=np.full(len(states) + 8, -np.inf, np.float32),  # queries that pad a tile get no hits
        scores=np.empty((buffers, most_candidates(k)), np.float32),
        rows=np.empty((buffers, most_candidates(k)), np.int32),
        best=aligned_empty((buffers, round_up(k, LANES) if k <= _MOST_KEPT_SORTED else 0), np.float32),
    )


@inlined
def to_degree(distance: float, degree: float) -> float:
    return distance * distance if degree == 2 else distance if degree == 1 else distance**degree


@inlined
def from_degree(score: float, degree: float) -> float:
    return math.sqrt(score) if degree == 2 else score if degree == 1 else score ** (1 / degree)


@inlined
def slack_below(bounds: ErrorBounds, state: Any) -> float:
    shared = bounds.slack + bounds.quantization_weight * state.quantization_error
    return shared + bounds.clipping_weight * min(state.clipping_error, 1e300)


@inlined
def _highest_score(bounds: ErrorBounds, code_distance: float) -> np.float32:
    """The highest score of a row whose code is at most this far from the query's."""
    return np.float32(to_degree(code_distance * bounds.stretch, bounds.degree) + bounds.score_error)


@inlined
def threshold_for_key(bounds: ErrorBounds, slack: float, key: int) -> np.float32:
    """The highest score of a row whose true distance is at most that of `key`."""
    distance = max(double_from_bits(key), 0.0)
    return _highest_score(
        bounds, bounds.scale * (math.sqrt(distance) if bounds.squared else distance) + slack
    )


@inlined
def _lower_threshold(pool: CandidatePool, query: int, threshold: float) -> None:
    old = pool.thresholds[query]
    pool.thresholds[query] = threshold if threshold < old else old  # NaN changes nothing


@inlined
def lower_to_kth_score(pool: CandidatePool, query: int, score: float) -> None:
    """k unclipped rows score at most `score`. That bounds the k-th distance, and so the threshold."""
    bounds, state = pool.bounds, pool.states[query]
    if state.linear:
        _lower_threshold(pool, query, (state.linear * score + state.constant) + state.root * np.sqrt(score))
    elif score < _LARGEST_SURE_SCORE:
        distance = from_degree(score + bounds.score_error, bounds.degree) * bounds.stretch
        _lower_threshold(
            pool, query, _highest_score(bounds, distance + state.slack_above + state.slack_below)
        )


@inlined
def lower_to_worst_key(pool: CandidatePool, query: int) -> None:
    state = pool.states[query]
    _lower_threshold(pool, query, threshold_for_key(pool.bounds, state.slack_below, state.worst_key))


@inlined
def start_query(pool: CandidatePool, rank: int, query: int) -> None:
    """Work out a query's slacks from its errors, and set its first threshold."""
    bounds, state = pool.bounds, pool.states[query]
    state.slack_below = slack_below(bounds, state)
    state.slack_above = state.slack_below + state.clipping_error
    if bounds.degree == 1 or bounds.degree == 2:  # multiply out the general case of `lower_to_kth_score`
        slope = bounds.stretch * bounds.stretch * (1 + 1e-6)  # the last factor covers these terms' rounding
        shift = slope * (
            from_degree(bounds.score_error, bounds.degree) + state.slack_above + state.slack_below
        )
        state.linear = to_degree(slope, bounds.degree)
        state.constant = to_degree(shift, bounds.degree) + bounds.score_error
        state.root = 2 * slope * shift if bounds.degree == 2 else 0
    state.prune_at = pool.scores.shape[1] - _SPARE if pool.best.shape[1] else rank
    pool.thresholds[query] = np.inf
    lower_to_worst_key(pool, query)
    best = pool.best[np.uint64(query & pool.buffer_mask)]
    for at in range(len(best)):
        best[at] = np.inf


@subroutine
def _eligible_hits(rule: int, rows: np.ndarray, mask: int) -> int:
    kept = 0
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        row = rows[np.uint64(lane)]
        kept |= int(is_eligible(rule, max(row, ~row))) << lane
    return kept


@subroutine
def _keep_eligible(rule: int, rows: np.ndarray, count: int) -> Any:
    kept = np.uint64(0)
    for at in range(count):
        rows[kept] = row = rows[at]
        kept += np.uint64(is_eligible(rule, row))
    return np.int64(kept)


@inlined
def add_hits(
    pool: CandidatePool, rank: int, query: int, scores: np.ndarray, rows: np.ndarray, mask: int, lanes: int
) -> bool:
    """Add the hits that `mask` selects among up to MOST_LANES rows. Returns whether `prune` is due.

    The threshold follows the score of this `rank`. With k it is proven. A lower rank is a guess, which the
    caller must check at the end: see `restore_proven_threshold`.
    """
    state, buffer = pool.states[query], np.uint64(query & pool.buffer_mask)
    if state.rule:
        mask = _eligible_hits(state.rule, rows, mask)
        if not mask:
            return False
    offset = 4 * (np.int64(buffer) * pool.scores.shape[1] + state.waiting)
    new_scores, new_rows = address_of(pool.scores) + offset, address_of(pool.rows) + offset
    best, size = pool.best[buffer], pool.best.shape[1]
    state.waiting += take_hits(scores, rows, mask, lanes, best, size, new_scores, new_rows)
    if size:
        lower_to_kth_score(pool, query, best[np.uint64(rank - 1)])
    return state.waiting >= state.prune_at


@subroutine
def prune(
    pool: CandidatePool, verifier: Verifier, results: ResultBuffers, query: int, rank: int, last: bool
) -> None:
    """Drop the candidates above the threshold. Verify the rest if this is the `last` call, or they are many.

    A query that has overspent its budget is abandoned, unless this is the last call.
    """
    state, buffer, k = pool.states[query], query & pool.buffer_mask, results.k
    scores, rows = pool.scores[buffer], pool.rows[buffer]
    kth = np.float32(np.inf)
    if pool.best.shape[1]:
        kth = pool.best[buffer, rank - 1]
    elif k:
        kth = about_kth_score(scores, rows, state.waiting, rank)
        lower_to_kth_score(pool, query, kth)
    threshold = pool.thresholds[query]
    count = keep_up_to(scores, rows, state.waiting, threshold)
    state.spent += HIT_COST * (state.waiting - count)
    state.waiting = count

    room = len(scores) - _SPARE
    if last or state.waiting > (room + k) // 2:
        # The k lowest scores go first. Their true distances halve the slack for the rest.
        above, up_to = np.float32(-1), kth if state.waiting > k + k // 4 + 4 else threshold
        for _ in range(2):
            chosen = np.uint64(0)
            for at in range(state.waiting):
                verifier.work[1, chosen] = max(rows[at], ~rows[at])
                chosen += np.uint64((scores[at] > above) & (scores[at] <= up_to))
            if chosen:
                verify(verifier, results, pool.states, query, np.int64(chosen))
                lower_to_worst_key(pool, query)
            above, up_to = up_to, pool.thresholds[query]
            if up_to <= above:
                break
        state.waiting = 0
    if pool.best.shape[1] or not k:  # pruning would not lower the threshold, so only a full buffer needs it
        state.prune_at = room
    else:
        state.prune_at = min(room, state.waiting + max(rank, state.waiting) // 2 + LANES)
    if state.spent > pool.budget and not last:
        pool.thresholds[query] = -np.inf
        state.waiting = 0


@inlined
def restore_proven_threshold(pool: CandidatePool, k: int, query: int) -> None:
    """Replace a guessed threshold. The answer stands only if the last `prune` brings this one as low."""
    pool.thresholds[query] = np.inf
    lower_to_worst_key(pool, query)
    if pool.best.shape[1]:
        lower_to_kth_score(pool, query, pool.best[query & pool.buffer_mask, k - 1])


@inlined
def verify(verifier: Verifier, results: ResultBuffers, states: np.ndarray, query: int, count: int) -> None:
    """Measure the rows verifier.work[1, :count] exactly, and add those that belong to the query's results.

    Every row that a search returns passes through here.
    """
    state, work, k = states[query], verifier.work, results.k
    if state.rule:
        count = _keep_eligible(state.rule, work[1], count)
        if not count:
            return
    values = verifier.queries + query * verifier.query_bytes
    call(verifier.routine, verifier.table, values, verifier.statistics[query], work[1], count, work[0])
    # Move the rows that are near enough to the front, and note whether they are already sorted.
    worst, passed, before, in_order = state.worst_key, np.uint64(0), -1, True
    for at in range(count):
        key = work[0, at]
        work[0, passed], work[1, passed] = key, work[1, at]
        passed, before, in_order = passed + np.uint64(key <= worst), key, in_order & (before < key)
    new: Any = np.int64(passed)
    state.spent += verifier.cost * (count if k else count - new)  # a match in a radius is no waste
    if not k:
        used = results.query_indices[-1]
        for at in range(min(new, len(results.keys) - used)):
            results.keys[used + at], results.rows[used + at] = work[0, at], work[1, at]
            results.query_indices[used + at] = query
        results.query_indices[-1] += new
        state.found += new
    elif new:
        line, first = 0 if in_order else sort_pairs(work, new), results.query_indices[query] * k
        keys, rows, old = results.keys[first:], results.rows[first:], state.found
        state.found = min(k, old + new)
        if not old:
            for at in range(state.found):
                keys[at], rows[at] = work[line, at], work[line + 1, at]
            if state.found == k:
                state.worst_key = work[line, k - 1]  # reading it back from the results would stall the CPU
            return
        while new:  # merge the two sorted lists in place, from their far ends
            key, row = work[line, new - 1], work[line + 1, new - 1]
            if old and comes_first(key, row, keys[old - 1], rows[old - 1]):
                old -= 1
                key, row = keys[old], rows[old]
            else:
                new -= 1
            if old + new < k:
                keys[old + new], rows[old + new] = key, row
        if state.found == k:
            state.worst_key = keys[k - 1]
