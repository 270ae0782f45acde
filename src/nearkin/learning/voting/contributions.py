"""The numbers behind an explanation: each neighbour's share of a vote, each column's term in a distance."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.voting.counting import NeighborBatch, ResultArrays
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import NO_PROBABILITIES, VoteRule, count_by_rule, gather
from nearkin.metrics import Metric, resolve_metric
from nearkin.search.index import offsets_of

_LARGEST_EXPONENT = 250  # a term beyond 10 ** ±250 is near the end of the range of floats
_LARGEST_TERM = 1e300  # so that sums of them stay finite


class VoteShares(NamedTuple):
    """One query's voters, nearest first. Where a tie is too long to list, the shares sum to less than 1."""

    rows: np.ndarray
    distances: np.ndarray
    shares: np.ndarray


def list_votes(query: NeighborQuery, rule: VoteRule) -> list[VoteShares]:
    """List each query's voters, with their shares of the vote on the first output."""
    listed: dict[int, VoteShares] = {}
    answers = np.empty((query.size, 1))

    def collect(batch: NeighborBatch) -> None:
        shares = np.zeros(len(batch.rows))
        results = ResultArrays(answers, NO_PROBABILITIES, shares)
        count_by_rule(query, batch, query.encoded.outputs[0], rule, results)
        voted = shares > 0
        fields = batch.rows[voted], batch.distances[voted], shares[voted]
        edges = offsets_of(voted)[batch.offsets].tolist()
        for position, start, stop in zip(batch.positions.tolist(), edges, edges[1:], strict=False):
            if position >= 0:
                listed[position] = VoteShares(*(field[start:stop] for field in fields))

    gather(query, rule, collect, list_ties=True)
    return [listed[position] for position in range(query.size)]


def compared_terms(
    queries: np.ndarray,
    rows: np.ndarray,
    owners: np.ndarray,
    typical: np.ndarray,
    metric: Any,
    params: Mapping[str, Any],
) -> tuple[np.ndarray, np.ndarray]:
    """Split distances by column, for the neighbours and, as a baseline, for some `typical` rows.

    `owners` gives the query of each of `rows`. Returns the (rows, columns) terms, and each query's mean terms
    with the typical rows. Where a power would overflow or underflow, a query's differences are first divided
    by its largest.
    """
    resolved, row_queries = _resolve(metric, params), queries[owners]
    differences = np.abs(np.subtract(rows, row_queries, dtype=float))
    largest = np.zeros(len(queries))
    np.fmax.at(largest, owners, np.fmax.reduce(differences, axis=1, initial=0))
    exponents = np.abs(np.log10(np.where(largest > 0, largest, 1))) * resolved.term_degree
    units = np.where(exponents > _LARGEST_EXPONENT, largest, 1)[:, None]
    terms = _finite_terms(resolved, row_queries, rows, units[owners])
    typical_terms = _finite_terms(resolved, queries[:, None], typical, units[:, None])
    return terms, np.einsum("ijk->ik", typical_terms) / len(typical)


def column_terms(query: np.ndarray, rows: np.ndarray, metric: Any, params: Mapping[str, Any]) -> np.ndarray:
    """What each column adds to the distance of a query and a row, before any final root. They broadcast."""
    return _finite_terms(_resolve(metric, params), query, rows, 1.0)


def _resolve(metric: Any, params: Mapping[str, Any]) -> Metric:
    return Metric() if metric == "precomputed" else resolve_metric(metric, params)


def _finite_terms(metric: Metric, queries: np.ndarray, rows: np.ndarray, unit: Any) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        terms = metric.column_terms(queries, rows, unit)
    in_range = terms.min(initial=0) >= -_LARGEST_TERM and terms.max(initial=0) <= _LARGEST_TERM
    return terms if in_range else np.clip(np.nan_to_num(terms), -_LARGEST_TERM, _LARGEST_TERM)
