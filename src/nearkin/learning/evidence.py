"""What lies behind a vote: each voter's share, and each column's part in a distance."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.counting import Ballots, Results
from nearkin.learning.poll import Poll
from nearkin.learning.vote import NO_PROBABILITIES, Rule, count_by_rule, gather


class Votes(NamedTuple):
    """One query's voters, nearest first. Where a tie is too long to list, the shares sum to less than 1."""

    rows: np.ndarray
    distances: np.ndarray
    shares: np.ndarray


def list_votes(poll: Poll, rule: Rule) -> list[Votes]:
    """List each query's voters, with their shares of the vote on the first output."""
    listed: dict[int, Votes] = {}
    answers = np.empty((poll.size, 1))

    def collect(ballots: Ballots) -> None:
        shares = np.zeros(len(ballots.rows))
        results = Results(answers, NO_PROBABILITIES, shares)
        count_by_rule(ballots, poll.voters.outputs[0], rule, results, poll.threads)
        for query in np.flatnonzero(ballots.positions >= 0):
            start, stop = ballots.offsets[query : query + 2]
            voted = start + np.flatnonzero(shares[start:stop] > 0)
            listed[ballots.positions[query]] = Votes(
                ballots.rows[voted], ballots.distances[voted], shares[voted]
            )

    gather(poll, rule, collect, list_ties=True)
    return [listed[position] for position in range(poll.size)]


def column_terms(query: np.ndarray, rows: np.ndarray, metric: Any, params: Mapping[str, Any]) -> np.ndarray:
    """What each column adds to the distance from a point to each row, before any final root.

    A metric that is no sum over columns is described by its absolute differences.
    """
    query, rows = query.astype(np.float64), rows.astype(np.float64)
    if metric == "correlation":
        query, rows = query - query.mean(), rows - rows.mean(axis=1, keepdims=True)
    if metric in ("cosine", "correlation"):
        query, rows = _unit(query), _unit(rows)
    gaps = np.nan_to_num(rows - query)
    if metric in ("euclidean", "l2", "sqeuclidean", "nan_euclidean", "cosine", "correlation"):
        return gaps**2
    if metric == "minkowski":
        return np.abs(gaps) ** params["p"] * (1 if params["w"] is None else np.asarray(params["w"]))
    if metric == "seuclidean":
        return gaps**2 / params["V"]
    if metric == "mahalanobis":
        return gaps * (gaps @ (params["VI"] if "VI" in params else np.linalg.inv(params["V"])))
    if metric == "hamming":
        return (gaps != 0).astype(np.float64)
    if metric == "jaccard":
        return ((rows != 0) != (query != 0)).astype(np.float64)
    return np.abs(gaps)


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
