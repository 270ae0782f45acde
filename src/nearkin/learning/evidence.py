"""What lies behind a vote: each voter's share, and each column's part in a distance."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from nearkin.learning.counting import Ballots, Results
from nearkin.learning.poll import Poll
from nearkin.learning.vote import NO_PROBABILITIES, Rule, count_by_rule, gather
from nearkin.metrics import resolve_metric
from nearkin.metrics.sets import SET_FORMULAS
from nearkin.search.index import offsets_of

_ANGULAR = ("cosine", "correlation")
_SQUARED = (*_ANGULAR, "euclidean", "l2", "sqeuclidean", "nan_euclidean", "seuclidean", "mahalanobis")
_MOST_DIGITS = 250
_LARGEST_TERM = 1e300  # so that sums of them stay finite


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
        count_by_rule(poll, ballots, poll.voters.outputs[0], rule, results)
        voted = shares > 0
        fields = ballots.rows[voted], ballots.distances[voted], shares[voted]
        edges = offsets_of(voted)[ballots.offsets].tolist()
        for position, start, stop in zip(ballots.positions.tolist(), edges, edges[1:], strict=False):
            if position >= 0:
                listed[position] = Votes(*(field[start:stop] for field in fields))

    gather(poll, rule, collect, list_ties=True)
    return [listed[position] for position in range(poll.size)]


def compared_terms(
    queries: np.ndarray,
    rows: np.ndarray,
    owners: np.ndarray,
    usual: np.ndarray,
    metric: Any,
    params: Mapping[str, Any],
) -> tuple[np.ndarray, np.ndarray]:
    """The terms of each of `rows` with the query that owns it, and each query's mean terms with `usual` rows.

    Where their powers would leave the range of floats, a query's gaps are in units of its rows' widest.
    """
    asked, widest = queries[owners], np.zeros(len(queries))
    np.fmax.at(widest, owners, np.fmax.reduce(np.abs(np.subtract(rows, asked, dtype=float)), 1, initial=0))
    digits = np.abs(np.log10(np.where(widest > 0, widest, 1))) * _power(metric, params)
    units = np.where((digits > _MOST_DIGITS) & (metric not in _ANGULAR), widest, 1)[:, None]
    terms = column_terms(asked, rows, metric, params, units[owners])
    usual_terms = column_terms(queries[:, None], usual, metric, params, units[:, None])
    return terms, np.einsum("ijk->ik", usual_terms) / len(usual)


def column_terms(
    query: np.ndarray, rows: np.ndarray, metric: Any, params: Mapping[str, Any], unit: Any = 1.0
) -> np.ndarray:
    """What each column adds to the distance from a query to a row, before any final root. The two broadcast.

    A metric that is no sum over columns is described by its absolute differences.
    """
    if metric == "nan_euclidean":
        missing = float(params.get("missing_values", np.nan))
        known = (rows == rows) & (rows != missing) & (query == query) & (query != missing)
        query, rows = np.where(known, query, 0), np.where(known, rows, 0)
    query, rows = query.astype(np.float64), rows.astype(np.float64, copy=False)
    if not callable(metric) and metric in SET_FORMULAS:
        return ((rows != 0) != (query != 0)).astype(np.float64)
    if metric == "correlation":
        query, rows = (part - part.mean(axis=-1, keepdims=True) for part in (query, rows))
    if metric in _ANGULAR:
        query, rows = _unit_vectors(query), _unit_vectors(rows)
    gaps = rows - query
    if metric == "hamming":
        return (gaps != 0).astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = gaps if np.all(unit == 1) else gaps / unit
        if metric == "mahalanobis":
            terms = gaps * (gaps @ cast(Any, resolve_metric(metric, params)).constants)
        else:
            terms = gaps * gaps if (power := _power(metric, params)) == 2 else np.abs(gaps) ** power
        if metric == "seuclidean":
            terms *= cast(Any, resolve_metric(metric, params)).constants ** 2
        elif params.get("w") is not None and not callable(metric):
            terms *= params["w"]
    in_range = terms.min(initial=0) >= -_LARGEST_TERM and terms.max(initial=0) <= _LARGEST_TERM
    return terms if in_range else np.clip(np.nan_to_num(terms), -_LARGEST_TERM, _LARGEST_TERM)


def _power(metric: Any, params: Mapping[str, Any]) -> float:
    if metric in ("minkowski", "p"):
        return p if (p := params.get("p", 2)) < np.inf else 1
    return 2 if metric in _SQUARED else 1


def _unit_vectors(vectors: np.ndarray) -> np.ndarray:
    lengths = np.hypot.reduce(vectors, axis=-1, keepdims=True, initial=0)
    return vectors / np.where(lengths > 0, lengths, 1)
