"""Collects a filter's hits, keeps each query's gate as low as is provable, and verifies the survivors.

A score is a filter's estimate of a distance to some power. A row is dropped only when its score is above
the query's gate, and an answer stands only when `Bounds` proves that k rows are nearer than all those.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import inlined, subroutine
from nearkin.search.engine.sorting import about_kth_score, comes_first, sort_pairs
from nearkin.simd.intrinsics import (
    LANES,
    address_of,
    call,
    double_from_bits,
    keep_up_to,
    take_hits,
)
from nearkin.simd.tile import MOST_LANES

HIT_COST = 6.0  # nanoseconds, like every cost
_SURENESS = 9.0  # about 1 query in 20,000 outruns its guessed gate, and is searched again
_SPARE = MOST_LANES + LANES  # one more panel of hits, written in whole vectors
_LARGEST_SURE_SCORE = 1e37  # above this a float32 score may have saturated

STATE = np.dtype(
    [
        ("count", "i4"),  # of candidates that wait
        ("review_at", "i4"),
        ("kept", "i8"),  # of verified rows
        ("worst", "i8"),  # the key that a verified row must not exceed
        ("blur", "f8"),  # the query's own, as `Coded` has them
        ("excess", "f8"),
        ("slack_below", "f8"),  # a true distance is at most this far under that of the codes
        ("slack_above", "f8"),
        ("linear", "f4"),  # for degrees 1 and 2, the gate in terms of the k-th score, multiplied out
        ("root", "f4"),
        ("constant", "f4"),
        ("spent", "f8"),  # on hits and verifying; past the budget, a finer filter takes the query over
    ],
    align=True,
)


class Bounds(NamedTuple):
    """Links scores and true distances, both in steps of the grid."""

    degree: float = 1.0
    floor: float = 0.0  # the absolute error of a score
    stretch: float = 1.0  # 1 + the relative error of its root
    reach: float = 0.0  # a metric's distance, or with `rooted` its root, to steps
    rooted: bool = False
    slack: float = 0.0  # every query's; its own blur and excess add to that, by the next two weights
    blur_weight: float = 0.0
    drift: float = 0.0


class Verifier(NamedTuple):
    routine: int
    table: np.ndarray
    cost: float
    queries: int  # an address, so that one kernel serves every type
    query_bytes: int
    facts: np.ndarray
    work: np.ndarray  # lines of keys, rows, and room to sort them


class Results(NamedTuple):
    """The k nearest rows of query q start at places[q] * k.

    With k = 0 these are matches in the order found, and `places` takes the query of each. Its last
    element counts them, also past the room that there is.
    """

    k: int
    keys: np.ndarray
    rows: np.ndarray
    places: np.ndarray


class Pool(NamedTuple):
    """Candidates that wait. Queries that are searched one by one share a seat: their `seat_mask` is 0."""

    bounds: Bounds
    budget: float
    seat_mask: int
    states: np.ndarray
    gates: np.ndarray
    scores: np.ndarray
    rows: np.ndarray
    best: np.ndarray  # for small k, the lowest scores in order, so that the gate falls with every hit


@inlined
def to_degree(distance: float, degree: float) -> float:
    return distance * distance if degree == 2 else distance if degree == 1 else distance**degree


@inlined
def from_degree(score: float, degree: float) -> float:
    return math.sqrt(score) if degree == 2 else score if degree == 1 else score ** (1 / degree)


@inlined
def slack_below(bounds: Bounds, state: Any) -> float:
    return bounds.slack + bounds.blur_weight * state.blur + bounds.drift * min(state.excess, 1e300)


@inlined
def _gate_for(bounds: Bounds, steps: float) -> np.float32:
    """The highest score of a row whose code is at most `steps` away."""
    return np.float32(to_degree(steps * bounds.stretch, bounds.degree) + bounds.floor)


@inlined
def gate_for_worst(bounds: Bounds, slack: float, key: int) -> np.float32:
    distance = max(double_from_bits(key), 0.0)
    return _gate_for(bounds, bounds.reach * (math.sqrt(distance) if bounds.rooted else distance) + slack)


@inlined
def _lower_gate(pool: Pool, query: int, gate: float) -> None:
    pool.gates[query] = gate if gate < pool.gates[query] else pool.gates[query]  # NaN changes nothing


@inlined
def _lower_gate_to_score(pool: Pool, query: int, score: float) -> None:
    """k rows that are not loose have at most this float32 score."""
    bounds, state = pool.bounds, pool.states[query]
    if state.linear:
        _lower_gate(pool, query, (state.linear * score + state.constant) + state.root * np.sqrt(score))
    elif score < _LARGEST_SURE_SCORE:
        steps = from_degree(score + bounds.floor, bounds.degree) * bounds.stretch
        _lower_gate(pool, query, _gate_for(bounds, steps + state.slack_above + state.slack_below))


@inlined
def _lower_gate_to_worst(pool: Pool, query: int) -> None:
    state = pool.states[query]
    _lower_gate(pool, query, gate_for_worst(pool.bounds, state.slack_below, state.worst))


@inlined
def begin(pool: Pool, rank: int, query: int) -> None:
    bounds, state = pool.bounds, pool.states[query]
    state.slack_below = slack_below(bounds, state)
    state.slack_above = state.slack_below + state.excess
    if bounds.degree == 1 or bounds.degree == 2:
        slope = bounds.stretch * bounds.stretch * (1 + 1e-6)  # the last for the rounding of these terms
        reach = slope * (from_degree(bounds.floor, bounds.degree) + state.slack_above + state.slack_below)
        state.linear = to_degree(slope, bounds.degree)
        state.constant = to_degree(reach, bounds.degree) + bounds.floor
        state.root = 2 * slope * reach if bounds.degree == 2 else 0
    state.review_at = pool.scores.shape[1] - _SPARE if pool.best.shape[1] else rank
    pool.gates[query] = np.inf
    _lower_gate_to_worst(pool, query)
    best = pool.best[np.uint64(query & pool.seat_mask)]
    for at in range(len(best)):
        best[at] = np.inf


@inlined
def admit(
    pool: Pool, rank: int, query: int, scores: np.ndarray, rows: np.ndarray, mask: int, lanes: int
) -> bool:
    """Take the hits that `mask` picks among up to MOST_LANES. Returns whether a review is due.

    The gate follows the score of this `rank`. That is safe for k; a lower rank needs `drop_guess`.
    """
    state, seat = pool.states[query], np.uint64(query & pool.seat_mask)
    place = 4 * (np.int64(seat) * pool.scores.shape[1] + state.count)
    new_scores, new_rows = address_of(pool.scores) + place, address_of(pool.rows) + place
    best, size = pool.best[seat], pool.best.shape[1]
    state.count += take_hits(scores, rows, mask, lanes, best, size, new_scores, new_rows)
    if size:
        _lower_gate_to_score(pool, query, best[np.uint64(rank - 1)])
    return state.count >= state.review_at


@subroutine
def review(pool: Pool, verifier: Verifier, results: Results, query: int, rank: int, last: bool) -> None:
    """Drop the candidates that the gate has overtaken. Verify the rest if they are the last, or too many."""
    state, seat, k = pool.states[query], query & pool.seat_mask, results.k
    scores, rows = pool.scores[seat], pool.rows[seat]
    kth = np.float32(np.inf)
    if pool.best.shape[1]:
        kth = pool.best[seat, rank - 1]
    elif k:
        kth = about_kth_score(scores, rows, state.count, rank)
        _lower_gate_to_score(pool, query, kth)
    gate = pool.gates[query]
    count = keep_up_to(scores, rows, state.count, gate)
    state.spent += HIT_COST * (state.count - count)
    state.count = count

    room = len(scores) - _SPARE
    if last or state.count > (room + k) // 2:
        # The likeliest k go first: their true distances halve the slack for all the others.
        above, up_to = np.float32(-1), kth if state.count > k + k // 4 + 4 else gate
        for _ in range(2):
            chosen = np.uint64(0)
            for at in range(state.count):
                verifier.work[1, chosen] = max(rows[at], ~rows[at])
                chosen += np.uint64((scores[at] > above) & (scores[at] <= up_to))
            if chosen:
                verify(verifier, results, pool.states, query, np.int64(chosen))
                _lower_gate_to_worst(pool, query)
            above, up_to = up_to, pool.gates[query]
            if up_to <= above:
                break
        state.count = 0
    state.review_at = (
        room if pool.best.shape[1] or not k else min(room, state.count + max(rank, state.count) // 2 + LANES)
    )
    if state.spent > pool.budget and not last:
        pool.gates[query] = -np.inf
        state.count = 0


@inlined
def likely_rank(k: int, share: float, rank: int) -> int:
    """A rank, from `rank` on, that the k-th nearest row is all but sure to beat in a share of shuffled rows.

    Fewer than this many of the k nearest lie in that share, by Chernoff's bound on a binomial tail.
    """
    rank = max(rank, min(k, int(k * share) + 1))
    while rank < k:
        seen = rank / k
        if k * (seen * math.log(seen / share) + (1 - seen) * math.log((1 - seen) / (1 - share))) > _SURENESS:
            break
        rank += 1
    return rank


@inlined
def drop_guess(pool: Pool, k: int, query: int) -> None:
    """Go back to a gate that is proven. The last review must bring it as low as the guess was."""
    pool.gates[query] = np.inf
    _lower_gate_to_worst(pool, query)
    if pool.best.shape[1]:
        _lower_gate_to_score(pool, query, pool.best[query & pool.seat_mask, k - 1])


@inlined
def verify(verifier: Verifier, results: Results, states: np.ndarray, query: int, count: int) -> None:
    """Measure the rows work[1, :count] exactly, and add those that belong to the query's results."""
    state, work, k = states[query], verifier.work, results.k
    call(
        verifier.routine,
        verifier.table,
        verifier.queries + query * verifier.query_bytes,
        verifier.facts[query],
        work[1],
        count,
        work[0],
    )
    worst, fresh, before, in_order = state.worst, np.uint64(0), -1, True
    for at in range(count):
        key = work[0, at]
        work[0, fresh], work[1, fresh] = key, work[1, at]
        fresh, before, in_order = fresh + np.uint64(key <= worst), key, in_order & (before < key)
    new: Any = np.int64(fresh)
    state.spent += verifier.cost * (count if k else count - new)
    if not k:
        used = results.places[-1]
        for at in range(min(new, len(results.keys) - used)):
            results.keys[used + at], results.rows[used + at] = work[0, at], work[1, at]
            results.places[used + at] = query
        results.places[-1] += new
        state.kept += new
    elif new:
        # Merge from the far end, in place.
        line, first = 0 if in_order else sort_pairs(work, new), results.places[query] * k
        keys, rows, old = results.keys[first:], results.rows[first:], state.kept
        state.kept = min(k, old + new)
        if not old:
            for at in range(state.kept):
                keys[at], rows[at] = work[line, at], work[line + 1, at]
            if state.kept == k:
                state.worst = work[line, k - 1]  # reading it back from the results would stall
            return
        while new:
            key, row = work[line, new - 1], work[line + 1, new - 1]
            if old and comes_first(key, row, keys[old - 1], rows[old - 1]):
                old -= 1
                key, row = keys[old], rows[old]
            else:
                new -= 1
            if old + new < k:
                keys[old + new], rows[old + new] = key, row
        if state.kept == k:
            state.worst = keys[k - 1]
