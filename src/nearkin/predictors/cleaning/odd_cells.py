"""Finds odd rows by predicting each cell from the rest of its row.

A cell's surprise is the log of a likelihood ratio: how much likelier its value is in its column as a whole
than among the row's neighbours. A number far beyond all others gets more. A row's score sums its surprises.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri, stdtr

from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.local_linear import CENTRED, centred_weights
from nearkin.learning.voting.neighbor_query import NO_TIE_SUMS, NeighborQuery, as_batch
from nearkin.predictors.cleaning.column_models import (
    MANHATTAN,
    ColumnModel,
    as_classes,
    comparable_columns,
    learn_column,
)
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search import Eligibility, build_index
from nearkin.tables.columns import TEXT, Table, is_missing, kind_of
from nearkin.tables.duplicates import number_values

EVIDENCE_ROWS = 5
_VOTERS, _MOST_REFERENCES, _BLOCK_ROWS = 48, 6000, 10_000


class OddCells(NamedTuple):
    """An entry for each row of the table. Rows and columns are positions."""

    scores: np.ndarray  # higher is odder. 0 where no cell could be judged
    flagged: np.ndarray
    columns: np.ndarray  # that of the row's oddest cell, or -1
    expected: np.ndarray  # objects as in `Table.cells`: what the neighbours have in that column, or None
    neighbors: np.ndarray  # (rows, EVIDENCE_ROWS): the nearest rows by the other columns, padded with -1
    threshold: float  # the rows that score above it are flagged


def find_odd_cells(
    table: Table, ignored: Collection[str] = (), *, seed: int = 0, threads: int = 1
) -> OddCells:
    """Judge each row by what was learned without it.

    `ignored` names the columns to leave out, such as ids. Free text and vectors always are.
    """
    size, used = table.shape[0], comparable_columns(table, ignored)
    surprises = np.full((len(table.columns), size), -np.inf)
    expected = np.full(surprises.shape, -1, np.int32)
    neighbors = np.full((*surprises.shape, EVIDENCE_ROWS), -1, np.int32)

    def judge(at: int) -> None:
        random = np.random.default_rng([seed, at])
        known = random.permutation(np.flatnonzero(~is_missing(table.columns[at])))
        column = table.columns[at][known]
        codes = number_values(column)
        counts = np.bincount(codes)
        edges = np.append(0, np.cumsum(counts))
        classes = kind_of(column) == TEXT or len(counts) <= 2
        z = ndtri((edges[:-1] + edges[1:]) / 2 / len(known))[codes]
        targets = (
            as_classes(codes[:_MOST_REFERENCES]) if classes else EncodedTargets(z[None, :_MOST_REFERENCES])
        )
        inputs = [it for it in used if it != at]
        model = learn_column(table.take(known[:_MOST_REFERENCES]), inputs, targets, random, _VOTERS)
        if model is None:
            return
        for span, rows, shares in _voters(model, table, known):
            own, share = codes[span], counts[codes[span]] / len(known)
            agreeing = (shares * (codes[rows] == own[:, None])).sum(axis=1)
            if classes:
                likelihood = agreeing
                best = rows[np.arange(len(rows)), _modes(codes[rows], shares)]
            else:
                mean = (shares * z[rows]).sum(axis=1)
                spread = np.sqrt((shares * (z[rows] - mean[:, None]) ** 2).sum(axis=1)) + 0.02
                low, high = ((ndtri(edges[own + it] / len(known)) - mean) / spread for it in (0, 1))
                likelihood = (stdtr(5, high) - stdtr(5, low) + agreeing * (share > 0.02)) / (
                    1 + (share > 0.02)
                )
                best = rows[np.arange(len(rows)), np.abs(z[rows] - mean[:, None]).argmin(axis=1)]
            surprises[at, known[span]] = -np.log(likelihood / share + 0.002)
            expected[at, known[span]] = known[best]
            neighbors[at, known[span], : rows.shape[1]] = known[rows[:, :EVIDENCE_ROWS]]

    run_tasks(judge, used, threads)
    rows, worst = np.arange(size), surprises.argmax(axis=0)
    columns = np.where(expected[worst, rows] >= 0, worst, -1)
    scores = np.logaddexp(0, logsumexp(surprises, axis=0))
    values = np.full(size, None)
    for at in used:
        values[columns == at] = Table([""], [table.columns[at]]).cells(expected[at, columns == at])[:, 0]
    low, high = np.quantile(scores, [0.75, 0.95])
    threshold = float(high + 3 * (high - low))
    return OddCells(scores, scores > threshold, columns, values, neighbors[worst, rows], threshold)


def _modes(codes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.stack([(shares * (codes == it[:, None])).sum(axis=1) for it in codes.T[:16]]).argmax(axis=0)


def _voters(model: ColumnModel, table: Table, known: np.ndarray):  # type: ignore[no-untyped-def]
    query, k, space = model.left_out, model.rule.k or 1, model.space.of_fold(0)

    def shares(query: NeighborQuery, found):  # type: ignore[no-untyped-def]
        batch = as_batch(np.arange(query.size), found, NO_TIE_SUMS)
        weights = centred_weights(query, batch, k, CENTRED["exponential"], model.rule.weighting.bandwidth, 1)
        weights = weights.reshape(-1, k)
        return found.rows, weights / weights.sum(axis=1, keepdims=True)

    rules = None if query.groups is None else Eligibility.other_groups(query.groups, np.arange(query.size))
    yield slice(query.size), *shares(query, query.index.nearest_others(k, 1, None, rules))
    if len(known) > query.size:
        index = build_index(space.points(table.take(known[: query.size])), MANHATTAN)
        for span in spans(len(known) - query.size, _BLOCK_ROWS):
            span = slice(span.start + query.size, span.stop + query.size)
            points = space.points(table.take(known[span]))
            yield span, *shares(NeighborQuery(index, query.encoded, points), index.nearest(points, k))
