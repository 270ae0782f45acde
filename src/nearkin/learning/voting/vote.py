"""The one vote.

The nearest rows fill k places, a row of mass w filling w of them. Rows that tie at the k-th distance share
the places left. A row's vote is its places, times the weight of its distance, times the weight of its class.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.voting.counting import (
    GIVEN,
    KINDS,
    WEIGHTINGS,
    Candidates,
    NeighborBatch,
    Output,
    ResultArrays,
    count_votes,
    make_scratch,
)
from nearkin.learning.voting.encoded_targets import NOTHING, EncodedTargets
from nearkin.learning.voting.local_linear import CENTRED, centred_weights
from nearkin.learning.voting.neighbor_query import NO_TIE_SUMS, Collector, NeighborQuery
from nearkin.runtime.progress import unreported
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.index import TIE_BAND, Index

NO_PROBABILITIES = np.empty((0, 0))
_TASK_VOTES = 1 << 17  # a millisecond or less of counting


class Weighting(NamedTuple):
    """A name in KINDS or CENTRED, or a function of distances. Only the exponential kinds have a bandwidth."""

    name: str | Callable[[np.ndarray], Any] = "uniform"
    bandwidth: float | None = None


class VoteRule(NamedTuple):
    """Who votes (the k nearest rows, or with k=None all inside the radius), and how."""

    k: int | None
    weighting: Weighting = Weighting()
    tie_break: str = "nearest"
    radius: Any = None


class VoteResult(NamedTuple):
    answers: np.ndarray  # (outputs, queries): class numbers or means; NaN where a radius holds no voter
    probabilities: list[np.ndarray]  # if asked for, a (queries, classes) array for each output


def vote(query: NeighborQuery, rule: VoteRule, probabilities: bool = False) -> VoteResult:
    """Answer every query of a poll."""
    if query.size == 1 and query.own is None:
        return vote_alone(query.index, query.encoded, query.queries, query.threads, rule, probabilities)
    return _vote_in_batches(query, rule, probabilities, expect_ties=False)


def vote_alone(
    index: Index, encoded: EncodedTargets, query: Any, threads: int, rule: VoteRule, probabilities: bool
) -> VoteResult:
    """Answer one query. Setting up a poll and its batches would take as long as a small search."""
    k, outputs = rule.k, encoded.outputs
    simple = len(outputs) == 1 and encoded.sample_weights is None and rule.weighting.name in KINDS
    if not simple or k is None or k >= encoded.size:
        return _vote_in_batches(
            NeighborQuery(index, encoded, query, threads), rule, probabilities, expect_ties=False
        )
    distances, rows = index.nearest(query, k + 1, threads)
    if distances.item(k) > distances.item(k - 1) * (1 + TIE_BAND):
        output, answers = outputs[0], np.empty((1, 1))
        classes = len(output.class_weights)
        tables = np.zeros((1, classes)) if probabilities else NO_PROBABILITIES
        positions, offsets, candidates, spare = _kit(rule, classes)
        batch, results = (positions, offsets, distances[0], rows[0], NO_TIE_SUMS), (answers, tables, NOTHING)
        try:
            scratch = spare.pop()
        except IndexError:
            scratch = make_scratch(max(k, classes), 1)
        silent = count_votes(batch + output + candidates + results, NOTHING, scratch, 0, 1)
        spare.append(scratch)
        if not silent:
            return VoteResult(answers, [tables])
    with unreported():
        return _vote_in_batches(
            NeighborQuery(index, encoded, query, threads), rule, probabilities, expect_ties=True
        )


@functools.lru_cache(maxsize=16)
def _kit(rule: VoteRule, classes: int) -> tuple[np.ndarray, np.ndarray, Candidates, list[Any]]:
    """What single queries reuse: their ballots' positions and offsets, the rule, and idle scratch arrays."""
    return np.array([0]), np.array([0, rule.k]), _candidates((rule.k,), (rule.weighting,), rule.tie_break), []


def _vote_in_batches(
    query: NeighborQuery, rule: VoteRule, probabilities: bool, expect_ties: bool
) -> VoteResult:
    outputs = query.encoded.outputs
    answers = np.empty((len(outputs), query.size, 1))
    tables = [
        np.zeros((query.size, len(output.class_weights))) if probabilities else NO_PROBABILITIES
        for output in outputs
    ]

    def collect(batch: NeighborBatch) -> None:
        for number, output in enumerate(outputs):
            count_by_rule(query, batch, output, rule, ResultArrays(answers[number], tables[number], NOTHING))

    gather(query, rule, collect, list_ties=expect_ties)
    return VoteResult(answers[:, :, 0], tables)


def gather(query: NeighborQuery, rule: VoteRule, collect: Collector, list_ties: bool = False) -> None:
    if rule.k is None:
        query.within(rule.radius, collect)
    else:
        query.nearest(rule.k, collect, list_ties)


def count_by_rule(
    query: NeighborQuery, batch: NeighborBatch, output: Output, rule: VoteRule, results: ResultArrays
) -> None:
    """Count one batch for one output."""
    k, weighting = math.inf if rule.k is None else rule.k, rule.weighting
    if count(query, batch, output, (k,), (weighting,), rule.tie_break, results) and rule.k is not None:
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to avoid this "
            "case if you are using a user-defined function. A class_weight of 0, or distances that are all "
            "undefined, can also leave a query without votes."
        )


def count(
    query: NeighborQuery,
    batch: NeighborBatch,
    output: Output,
    ks: tuple[float, ...],
    weightings: tuple[Weighting, ...],
    tie_break: str,
    results: ResultArrays,
) -> int:
    """Count one batch for each k with each weighting. Returns how many answers nobody voted for.

    A weighting that is not in KINDS must come alone, and with one k.
    """
    queries, given = len(batch.positions), NOTHING
    if callable(function := weightings[0].name):
        given, weightings = _call_weights(function, batch, output, ks[0]), ()
        if len(output.class_weights) and (given < 0).any():
            raise ValueError("The weights function gave a negative weight, which has no meaning in a vote.")
    elif weightings[0].name in CENTRED.values():
        given, weightings = centred_weights(query, batch, ks[0], *weightings[0]), ()
    candidates = _candidates(ks, weightings, tie_break)
    longest = int(np.diff(batch.offsets).max(initial=0) if ks[0] == math.inf else batch.offsets[1])
    size = max(longest, len(output.class_weights), 1)
    step = max(1, _TASK_VOTES // (max(longest, 1) * len(ks)))
    job = batch + output + candidates + results
    if queries <= step:
        scratch = make_scratch(size, len(candidates.kinds))
        return count_votes(job, given, scratch, 0, queries)
    silent = []

    def work(span: slice) -> None:
        scratch = make_scratch(size, len(candidates.kinds))
        silent.append(count_votes(job, given, scratch, span.start, span.stop))

    run_tasks(work, spans(queries, step), query.threads)
    return sum(silent)


@functools.lru_cache(maxsize=256)
def _candidates(ks: Sequence[float], weightings: Sequence[Weighting], tie_break: str) -> Candidates:
    if unknown := {weighting.name for weighting in weightings}.difference(KINDS):
        raise ValueError(f"Unknown weights {unknown.pop()!r}. Give a function, or one of {WEIGHTINGS}.")
    kinds = [KINDS.index(weighting.name) for weighting in weightings] or [GIVEN]
    bandwidths = [weighting.bandwidth or 0.0 for weighting in weightings]
    return Candidates(
        np.array(ks, float), np.array(kinds), np.array(bandwidths, float), tie_break == "nearest"
    )


def _call_weights(function: Callable[..., Any], batch: NeighborBatch, output: Output, k: float) -> np.ndarray:
    """Show a user's function the distances in the shape that scikit-learn would."""
    if k == math.inf:
        weights = function(split_ragged(batch.distances.copy(), batch.offsets))
        given = np.concatenate([NOTHING, *(np.asarray(part, float) for part in weights)])
        if len(given) != len(batch.distances):
            raise ValueError("The weights function must return one weight for each distance.")
        return given
    distances = batch.distances.reshape(len(batch.positions), -1)
    shown, given = np.full(len(distances), int(k)), np.zeros(distances.shape)
    if len(output.sample_weights):  # a list ends at its k-th place, however many rows were fetched
        filled = np.cumsum(output.sample_weights[batch.rows].reshape(distances.shape), axis=1)
        shown = 1 + (filled[:, :-1] < k * (1 - TIE_BAND)).sum(axis=1)
    for length in np.unique(shown):
        given[shown == length, :length] = function(distances[shown == length, :length])
    return given.ravel()


def split_ragged(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """An object array that holds each query's part of `values`."""
    edges = offsets.tolist()
    return np.fromiter(map(values.__getitem__, map(slice, edges, edges[1:])), object, len(edges) - 1)
