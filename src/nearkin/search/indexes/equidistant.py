"""Answers the queries that are equally far from every row, such as a zero row under cosine, with no search.

All rows tie for such a query, so no filter could discard any, and a search would measure them all.
"""

from typing import Any

import numpy as np

from nearkin.runtime.progress import advance
from nearkin.search.eligibility import Eligibility
from nearkin.search.eligible_members import Groups, nearest_members
from nearkin.search.index import TIE_BAND, Index, Neighbors, Tally, Visitor, subtract_own
from nearkin.search.values import is_sparse

_DISTANCE = 1.0  # from an equidistant query to any row


class MetricIndex(Index):
    """An index whose distances are simply its metric's, so that the metric can name equidistant queries."""

    def nearest(
        self, queries: Any, k: int, threads: int = 1, eligibility: Eligibility | None = None
    ) -> Neighbors:
        tied = self.metric.equidistant(queries)
        if tied is None:
            return super().nearest(queries, k, threads, eligibility)
        queries, found = self._accept(queries), Neighbors.empty(len(tied), k)
        others = _take(queries, ~tied), k, threads, eligibility and eligibility.of(~tied)
        found.distances[~tied], found.rows[~tied] = super().nearest(*others)
        if keys := eligibility and eligibility.of(tied):
            all_rows = Groups(np.arange(self.shape[0]), np.array([0, self.shape[0]]))
            near = Neighbors(np.full((tied.sum(), 1), _DISTANCE), np.zeros((tied.sum(), 1), np.int64))
            found.distances[tied], found.rows[tied] = nearest_members(near.filled(), all_rows, keys, k)
        else:
            found.distances[tied], found.rows[tied] = _DISTANCE, np.arange(k)
        advance(int(tied.sum()))
        return found

    def visit_within(
        self,
        queries: Any,
        radii: Any,
        visit: Visitor,
        threads: int = 1,
        own: np.ndarray | None = None,
        eligibility: Eligibility | None = None,
    ) -> None:
        tied = self.metric.equidistant(queries)
        if tied is not None and np.size(radii) in (1, len(tied)):
            radii = np.where(tied & (np.ravel(radii) < _DISTANCE), 0.0, np.ravel(radii))  # just as empty
        super().visit_within(queries, radii, visit, threads, own, eligibility)

    def tally(
        self,
        queries: Any,
        radii: np.ndarray,
        payload: Any,
        threads: int = 1,
        own: np.ndarray | None = None,
        eligibility: Eligibility | None = None,
    ) -> Tally:
        if eligibility:  # the shortcuts below take sums over all rows
            return super().tally(queries, radii, payload, threads, own, eligibility)
        tied = self.metric.equidistant(queries)
        if tied is None:
            return self._tally(queries, radii, payload, threads, own)
        queries, sums = self._accept(queries), Tally(*np.zeros((2, len(tied), payload.shape[1])))
        totals = np.tile(np.ravel(payload.sum(axis=0)), (len(tied), 1))
        if own is not None:
            tied &= ~subtract_own(totals, payload[own])
        inside = tied & (radii * (1 - TIE_BAND) > _DISTANCE)
        on_band = tied & ~inside & (radii * (1 + TIE_BAND) >= _DISTANCE)
        sums.inside[inside], sums.band[on_band] = totals[inside], totals[on_band]
        if len(rest := np.flatnonzero(~tied)):
            left_out = None if own is None else own[rest]
            sums.inside[rest], sums.band[rest] = self._tally(
                _take(queries, rest), radii[rest], payload, threads, left_out
            )
        return sums

    def _tally(
        self, queries: Any, radii: np.ndarray, payload: Any, threads: int, own: np.ndarray | None
    ) -> Tally:
        """Tally the other queries. An index that has a quicker way overrides this."""
        return super().tally(queries, radii, payload, threads, own)


def _take(queries: Any, chosen: np.ndarray) -> Any:
    return (queries.tocsr() if is_sparse(queries) else queries)[chosen]
