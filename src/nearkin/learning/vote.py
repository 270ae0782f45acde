"""The one vote.

The nearest rows fill k places, a row of mass w filling w of them. Rows that tie at the k-th distance share
the places left. A row's vote is its places, times the weight of its distance, times the weight of its class.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.counting import (
    GIVEN,
    KINDS,
    WEIGHTINGS,
    Ballots,
    Candidates,
    Output,
    Results,
    count_votes,
    make_scratch,
)
from nearkin.learning.poll import NO_BANDS, Collector, Poll
from nearkin.learning.voters import NOTHING
from nearkin.runtime.progress import watching
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.index import TIE_BAND

NO_PROBABILITIES = np.empty((0, 0))
_TASK_VOTES = 1 << 17  # a millisecond or less of counting


class Weighting(NamedTuple):
    """A name in KINDS or a function of distances. Only the exponential kinds have a bandwidth."""

    name: str | Callable[[np.ndarray], Any] = "uniform"
    bandwidth: float | None = None


class Rule(NamedTuple):
    """Who votes (the k nearest rows, or with k=None all inside the radius), and how."""

    k: int | None
    weighting: Weighting = Weighting()
    tie_break: str = "nearest"
    radius: Any = None


class Verdict(NamedTuple):
    answers: np.ndarray  # (outputs, queries): class numbers or means; NaN where a radius holds no voter
    probabilities: list[np.ndarray]  # if asked for, a (queries, classes) array for each output


def vote(poll: Poll, rule: Rule, probabilities: bool = False) -> Verdict:
    """Answer every query of a poll."""
    outputs = poll.voters.outputs
    alone = poll.size == 1 == len(outputs) and poll.own is None and poll.voters.masses is None
    if alone and rule.k is not None and rule.k < poll.voters.size and not callable(rule.weighting.name):
        if verdict := _vote_alone(poll, rule.k, rule, probabilities):
            return verdict
        with watching(lambda _: None):  # the query has been reported once
            return _vote_in_batches(poll, rule, probabilities, expect_ties=True)
    return _vote_in_batches(poll, rule, probabilities, expect_ties=False)


def _vote_alone(poll: Poll, k: int, rule: Rule, probabilities: bool) -> Verdict | None:
    """Answer one query, unless its extra row ties. Setting up batches would take as long as the search."""
    distances, rows = poll.index.nearest(poll.queries, k + 1, poll.threads)
    if not distances.item(k) > distances.item(k - 1) * (1 + TIE_BAND):
        return None
    output, answers = poll.voters.outputs[0], np.empty((1, 1))
    classes = len(output.class_weights)
    chances = np.zeros((1, classes)) if probabilities else NO_PROBABILITIES
    ballots = (*_one_list(k), distances[0], rows[0], NO_BANDS)
    job = (
        ballots + output + _candidates((k,), (rule.weighting,), rule.tie_break) + (answers, chances, NOTHING)
    )
    silent = count_votes(job, NOTHING, make_scratch(max(k, classes), 1), 0, 1)
    return None if silent else Verdict(answers, [chances])


@functools.lru_cache(maxsize=256)
def _one_list(length: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions and offsets of a single query's ballots."""
    return np.array([0]), np.array([0, length])


def _vote_in_batches(poll: Poll, rule: Rule, probabilities: bool, expect_ties: bool) -> Verdict:
    outputs = poll.voters.outputs
    answers = np.empty((len(outputs), poll.size, 1))
    chances = [
        np.zeros((poll.size, len(output.class_weights))) if probabilities else NO_PROBABILITIES
        for output in outputs
    ]

    def collect(ballots: Ballots) -> None:
        for number, output in enumerate(outputs):
            count_by_rule(
                ballots, output, rule, Results(answers[number], chances[number], NOTHING), poll.threads
            )

    gather(poll, rule, collect, list_ties=expect_ties)
    return Verdict(answers[:, :, 0], chances)


def gather(poll: Poll, rule: Rule, collect: Collector, list_ties: bool = False) -> None:
    if rule.k is None:
        poll.within(rule.radius, collect)
    else:
        poll.nearest(rule.k, collect, list_ties)


def count_by_rule(ballots: Ballots, output: Output, rule: Rule, results: Results, threads: int) -> None:
    """Count one batch for one output."""
    k, weighting = math.inf if rule.k is None else rule.k, rule.weighting
    if count(ballots, output, (k,), (weighting,), rule.tie_break, results, threads) and rule.k is not None:
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to avoid this "
            "case if you are using a user-defined function. A class_weight of 0, or distances that are all "
            "undefined, can also leave a query without votes."
        )


def count(
    ballots: Ballots,
    output: Output,
    ks: tuple[float, ...],
    weightings: tuple[Weighting, ...],
    tie_break: str,
    results: Results,
    threads: int,
) -> int:
    """Count one batch for each k with each weighting. Returns how many answers nobody voted for.

    A function as the weighting must come alone, and with one k.
    """
    queries, given = len(ballots.positions), NOTHING
    if callable(function := weightings[0].name):
        given, weightings = _call_weights(function, ballots, output, ks[0]), ()
        if len(output.class_weights) and (given < 0).any():
            raise ValueError("The weights function gave a negative weight, which has no meaning in a vote.")
    candidates = _candidates(ks, weightings, tie_break)
    longest = int(np.diff(ballots.offsets).max(initial=0) if ks[0] == math.inf else ballots.offsets[1])
    size = max(longest, len(output.class_weights), 1)
    step = max(1, _TASK_VOTES // (max(longest, 1) * len(ks)))
    job = ballots + output + candidates + results
    if queries <= step:
        scratch = make_scratch(size, len(candidates.kinds))
        return count_votes(job, given, scratch, 0, queries)
    silent = []

    def work(span: slice) -> None:
        scratch = make_scratch(size, len(candidates.kinds))
        silent.append(count_votes(job, given, scratch, span.start, span.stop))

    run_tasks(work, spans(queries, step), threads)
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


def _call_weights(function: Callable[..., Any], ballots: Ballots, output: Output, k: float) -> np.ndarray:
    """Show a user's function the distances in the shape that scikit-learn would."""
    if k == math.inf:
        weights = function(split_ragged(ballots.distances.copy(), ballots.offsets))
        given = np.concatenate([NOTHING, *(np.asarray(part, float) for part in weights)])
        if len(given) != len(ballots.distances):
            raise ValueError("The weights function must return one weight for each distance.")
        return given
    distances = ballots.distances.reshape(len(ballots.positions), -1)
    shown = distances.shape[1] if len(output.masses) else int(k)
    given = np.zeros(distances.shape)
    given[:, :shown] = function(distances[:, :shown].copy())
    return given.ravel()


def split_ragged(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """An object array that holds each query's part of `values`."""
    edges = offsets.tolist()
    return np.fromiter(map(values.__getitem__, map(slice, edges, edges[1:])), object, len(edges) - 1)
