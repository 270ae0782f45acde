"""Finds odd rows by predicting each cell from the rest of its row. A row's score sums their surprises."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.local_linear import CENTRED, centred_weights
from nearkin.learning.voting.neighbor_query import NO_TIE_SUMS, NeighborQuery, as_batch
from nearkin.predictors.cleaning.column_models import (
    MANHATTAN,
    ColumnModel,
    as_classes,
    as_floats,
    comparable_columns,
    has_value,
    holds_classes,
    learn_column,
)
from nearkin.predictors.cleaning.surprise import Voters, extremeness, normal_scores, surprises
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search import Eligibility, Neighbors, build_index
from nearkin.tables.columns import DATE, Table, kind_of
from nearkin.tables.duplicates import number_values

EVIDENCE_ROWS = 5
_VOTERS = 48
_MOST_REFERENCES = 6000  # in a larger table, a sample of the rows is learned from, and votes
_FEWEST_ROWS, _BLOCK_ROWS = 12, 10_000
_LARGE_SURPRISE = 10  # beyond it, an extreme number's surprise grows only slowly
_STRANGE_REST = 0.3  # how much it excuses a cell that the rest of its row is far from all rows
# The threshold continues the scores' tail: so many times as far beyond their 95% quantile as that is beyond
# their 75% quantile. An exponential tail has 0.04% of the rows left there.
_TAIL_STEPS, _LEAST_MARGIN = 3, 3


class OddCells(NamedTuple):
    """An entry for each row of the table. Rows and columns are positions."""

    scores: np.ndarray  # higher is odder. 0 where no cell could be judged
    flagged: np.ndarray
    columns: np.ndarray  # that of the row's oddest cell, or -1
    expected: np.ndarray  # a neighbour that has the typical value in that column, or -1
    neighbors: np.ndarray  # (rows, EVIDENCE_ROWS): the nearest rows by the other columns, padded with -1


def find_odd_cells(
    table: Table, ignored: Collection[str] = (), *, seed: int = 0, threads: int = 1
) -> OddCells:
    """Judge each row by what was learned without it.

    `ignored` names the columns to leave out, such as ids. Free text and vectors always are.
    """
    size, used = table.shape[0], comparable_columns(table, ignored)
    evidence = np.zeros((len(table.columns), size))
    blame, expected = np.full(evidence.shape, -np.inf), np.full(evidence.shape, -1, np.int32)
    neighbors = np.full((*evidence.shape, EVIDENCE_ROWS), -1, np.int32)

    def judge(at: int) -> None:
        random = np.random.default_rng([seed, at])
        # Shuffled, since neighbours that tie are taken in order.
        known = random.permutation(np.flatnonzero(has_value(table.columns[at])))
        values = table.columns[at][known]
        if len(known) < _FEWEST_ROWS or not (codes := number_values(values)).any():
            return
        is_class = holds_classes(table.names[at], values)
        voters = _find_voters(table, known, [it for it in used if it != at], codes, is_class, random)
        surprise, extreme = surprises(codes, voters, is_class), np.zeros(len(known))
        if not is_class:  # dates have no zero, so their ratios mean nothing
            numbers = as_floats(values)
            extreme = extremeness(numbers - np.median(numbers) * (kind_of(values) == DATE))
        evidence[at, known] = surprise + np.minimum(extreme, _LARGE_SURPRISE + np.log1p(extreme))
        # A wrong cell makes the others of its row surprising too. Only without it is the rest ordinary.
        as_far = len(known) - np.searchsorted(np.sort(voters.distances), voters.distances)
        blame[at, known] = surprise + extreme + _STRANGE_REST * np.log(as_far / len(known))
        expected[at, known] = known[_typical(codes, voters, is_class)]
        neighbors[at, known, : voters.rows.shape[1]] = known[voters.rows[:, :EVIDENCE_ROWS]]

    run_tasks(judge, used, threads)
    rows, worst, is_judged = np.arange(size), blame.argmax(axis=0), expected >= 0
    columns = np.where(is_judged.any(axis=0), worst, -1)
    # A soft hinge, so that cells that fit well do not hide one that does not.
    scores = np.logaddexp(0, evidence[is_judged.any(axis=1)] - 1).sum(axis=0) * (columns >= 0)
    low, high = np.quantile(scores[columns >= 0] if scores.any() else scores, [0.75, 0.95])
    threshold = high + max(_TAIL_STEPS * (high - low), _LEAST_MARGIN)
    return OddCells(scores, scores > threshold, columns, expected[worst, rows], neighbors[worst, rows])


def _find_voters(
    table: Table,
    known: np.ndarray,
    inputs: list[int],
    codes: np.ndarray,
    is_class: bool,
    random: np.random.Generator,
) -> Voters:
    """Learn a column, whose rows `known` have these `codes`, and find each of those rows' neighbours."""
    references = table.take(known[:_MOST_REFERENCES])
    if is_class:
        targets = as_classes(codes[:_MOST_REFERENCES])
    else:
        targets = EncodedTargets(normal_scores(codes)[1:2, :_MOST_REFERENCES])
    if (model := learn_column(references, inputs, targets, random, _VOTERS)) is None:
        return _any_voters(len(known))
    query, k = model.left_out, model.rule.k or 1
    others = None if query.groups is None else Eligibility.other_groups(query.groups, np.arange(query.size))
    parts = [_weighed(model, query, query.index.nearest_others(k, 1, None, others))]
    if len(rest := known[query.size :]):
        space = model.space.of_fold(0)  # as good as the spaces in which the references were judged
        index = build_index(space.points(references), MANHATTAN)
        for span in spans(len(rest), _BLOCK_ROWS):
            points = space.points(table.take(rest[span]))
            parts.append(_weighed(model, NeighborQuery(index, targets, points), index.nearest(points, k)))
    return Voters(*map(np.concatenate, zip(*parts, strict=True)))


def _any_voters(count: int) -> Voters:
    """Where no other column tells rows apart, any rows are neighbours."""
    steps = np.arange(1, min(_VOTERS + 1, count))
    rows = (np.arange(count)[:, None] + steps) % count
    return Voters(rows, np.full(rows.shape, 1 / len(steps)), np.zeros(count))


def _weighed(model: ColumnModel, query: NeighborQuery, found: Neighbors) -> Voters:
    batch, k = as_batch(np.arange(query.size), found, NO_TIE_SUMS), found.rows.shape[1]
    weights = centred_weights(query, batch, k, CENTRED["exponential"], model.rule.weighting.bandwidth, 1)
    shares = weights.reshape(-1, k) / weights.reshape(-1, k).sum(axis=1, keepdims=True)
    distances = found.distances[:, :EVIDENCE_ROWS].mean(axis=1)
    return Voters(found.rows.astype(np.int32), shares.astype(np.float32), distances)


def _typical(codes: np.ndarray, voters: Voters, is_class: bool) -> np.ndarray:
    """For each cell, a voter that has the voters' weighted mode or median."""
    order = np.argsort(codes[voters.rows], axis=1)
    rows, shares = (np.take_along_axis(it, order, axis=1) for it in voters[:2])
    totals = np.cumsum(shares, axis=1)
    if is_class:  # each class's running total
        is_first = np.diff(codes[rows], axis=1, prepend=-1) > 0
        totals -= np.maximum.accumulate((totals - shares) * is_first, axis=1)
    return rows[np.arange(len(rows)), (totals if is_class else totals >= 0.5).argmax(axis=1)]
