"""The weighted vote of a query's neighbours, from which every estimator predicts.

The nearest rows vote until their sample weights add up to k, so a row of weight w counts as w neighbours.
Rows that tie at the k-th distance share what is left of k. A row's vote is its part of k, times the weight of
its distance, times the weight of its class.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.voting.counting import (
    GIVEN,
    KERNEL_WEIGHTINGS,
    WEIGHTINGS,
    Candidates,
    NeighborBatch,
    Output,
    ResultArrays,
    count_votes,
    make_scratch,
)
from nearkin.learning.voting.encoded_targets import NOTHING
from nearkin.learning.voting.local_linear import CENTRED, centred_weights
from nearkin.learning.voting.neighbor_query import NO_TIE_SUMS, Collector, NeighborQuery
from nearkin.runtime.progress import unreported
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.index import TIE_BAND

NO_PROBABILITIES = np.empty((0, 0))
_TASK_VOTES = 1 << 17  # votes in one thread's task: a millisecond or less of counting


class Weighting(NamedTuple):
    """How distance weighs a vote: a name in KERNEL_WEIGHTINGS or CENTRED, or a function of the distances."""

    name: str | Callable[[np.ndarray], Any] = "uniform"
    bandwidth: float | None = None  # only the exponential kinds and POWER have one
    members: int = 1  # for centred weights: the spaces that lie side by side in a point. See `local_linear`.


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
    """Predict for each row of `query`: a class number or a weighted mean, and probabilities if asked for."""
    encoded = query.encoded
    single_row = query.size == 1 and query.own is None
    plain = (
        len(encoded.outputs) == 1
        and encoded.sample_weights is None
        and rule.weighting.name in KERNEL_WEIGHTINGS
    )
    if not (single_row and plain and rule.k is not None and rule.k < encoded.size):
        return _vote_in_batches(query, rule, probabilities)
    if result := _single_row_shortcut(query, rule, rule.k, probabilities):
        return result
    with unreported():  # the shortcut's search has counted towards the progress already
        return _vote_in_batches(query, rule, probabilities, list_ties=True)


def _single_row_shortcut(
    query: NeighborQuery, rule: VoteRule, k: int, probabilities: bool
) -> VoteResult | None:
    """Answer one row, as a served model does, where setting up batches would take as long as the search.

    Gives None if a tie runs past the k-th row or no row votes. The general path handles both.
    """
    distances, rows = query.index.nearest(query.queries, k + 1, query.threads)
    if not distances.item(k) > distances.item(k - 1) * (1 + TIE_BAND):
        return None
    output, answers = query.encoded.outputs[0], np.empty((1, 1))
    classes = len(output.class_weights)
    table = np.zeros((1, classes)) if probabilities else NO_PROBABILITIES
    positions, offsets, candidates, idle = _single_row_arguments(k, rule.weighting, rule.tie_break, classes)
    batch = positions, offsets, distances[0], rows[0], NO_TIE_SUMS
    job = batch + output + candidates + (answers, table, NOTHING)
    try:
        scratch = idle.pop()  # atomic, so two threads never share one
    except IndexError:
        scratch = make_scratch(max(k, classes), 1)
    unanswered = count_votes(job, NOTHING, scratch, 0, 1)
    idle.append(scratch)
    return None if unanswered else VoteResult(answers, [table])


@functools.lru_cache(maxsize=16)
def _single_row_arguments(
    k: int, weighting: Weighting, tie_break: str, classes: int
) -> tuple[np.ndarray, np.ndarray, Candidates, list[Any]]:
    """What the shortcut reuses: a one-query batch's positions and offsets, the rule, and idle scratch arrays.

    Allocating them for each call would add about a tenth to its time.
    """
    return np.array([0]), np.array([0, k]), _candidates((k,), (weighting,), tie_break), []


def _vote_in_batches(
    query: NeighborQuery, rule: VoteRule, probabilities: bool, list_ties: bool = False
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

    gather(query, rule, collect, list_ties)
    return VoteResult(answers[:, :, 0], tables)


def gather(query: NeighborQuery, rule: VoteRule, collect: Collector, list_ties: bool = False) -> None:
    """Search for the rows that vote under `rule`, and pass them to `collect` in batches."""
    if rule.k is None:
        query.within(rule.radius, collect)
    else:
        query.nearest(rule.k, collect, list_ties)


def count_by_rule(
    query: NeighborQuery, batch: NeighborBatch, output: Output, rule: VoteRule, results: ResultArrays
) -> None:
    """Count one batch for one output. A query may go without votes only under a radius."""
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
    """Count one batch for each k with each weighting. Returns how many answers got no vote.

    A weighting that is not in KERNEL_WEIGHTINGS must come alone, and with one k. A k of infinity
    stands for a radius.
    """
    queries, given = len(batch.positions), NOTHING
    if callable(function := weightings[0].name):
        given, weightings = _call_weights(function, batch, output, ks[0]), ()
        if len(output.class_weights) and (given < 0).any():
            raise ValueError("The weights function gave a negative weight, which has no meaning in a vote.")
    elif weightings[0].name in CENTRED.values():
        given, weightings = centred_weights(query, batch, ks[0], *weightings[0]), ()
    candidates = _candidates(ks, weightings, tie_break)
    # The lists of a radius search differ in length, and those of a k-nearest search do not.
    longest = int(np.diff(batch.offsets).max(initial=0) if ks[0] == math.inf else batch.offsets[1])
    scratch_size = max(longest, len(output.class_weights), 1)
    task_queries = max(1, _TASK_VOTES // (max(longest, 1) * len(ks)))
    job, unanswered = batch + output + candidates + results, []

    def work(span: slice) -> None:
        scratch = make_scratch(scratch_size, len(candidates.kinds))
        unanswered.append(count_votes(job, given, scratch, span.start, span.stop))

    run_tasks(work, spans(queries, task_queries), query.threads)
    return sum(unanswered)


def _candidates(ks: Sequence[float], weightings: Sequence[Weighting], tie_break: str) -> Candidates:
    """The rules as the kernel takes them. Without weightings, the strengths are GIVEN."""
    if unknown := {weighting.name for weighting in weightings}.difference(KERNEL_WEIGHTINGS):
        raise ValueError(f"Unknown weights {unknown.pop()!r}. Give a function, or one of {WEIGHTINGS}.")
    kinds = [KERNEL_WEIGHTINGS.index(weighting.name) for weighting in weightings] or [GIVEN]
    bandwidths = [weighting.bandwidth or 0.0 for weighting in weightings]
    return Candidates(
        np.array(ks, float), np.array(kinds), np.array(bandwidths, float), tie_break == "nearest"
    )


def _call_weights(function: Callable[..., Any], batch: NeighborBatch, output: Output, k: float) -> np.ndarray:
    """Weigh each match by a user's function, which gets the distances as scikit-learn shapes them."""
    if k == math.inf:
        weights = function(split_ragged(batch.distances.copy(), batch.offsets))
        given = np.concatenate([NOTHING, *(np.asarray(part, float) for part in weights)])
        if len(given) != len(batch.distances):
            raise ValueError("The weights function must return one weight for each distance.")
        return given
    distances = batch.distances.reshape(len(batch.positions), -1)
    lengths, given = np.full(len(distances), int(k)), np.zeros(distances.shape)
    if len(output.sample_weights):  # the function sees each list up to where its sample weights reach k
        cumulative = np.cumsum(output.sample_weights[batch.rows].reshape(distances.shape), axis=1)
        lengths = 1 + (cumulative[:, :-1] < k * (1 - TIE_BAND)).sum(axis=1)
    for length in np.unique(lengths):
        given[lengths == length, :length] = function(distances[lengths == length, :length])
    return given.ravel()


def split_ragged(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """An object array that holds each query's part of `values`."""
    edges = offsets.tolist()
    return np.fromiter(map(values.__getitem__, map(slice, edges, edges[1:])), object, len(edges) - 1)
