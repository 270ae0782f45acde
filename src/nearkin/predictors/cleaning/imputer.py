"""Predicts each missing cell from the rest of its row, by two rounds of models of its column.

The first round learns from the table as it is, and the second from the table that the first has filled. Their
votes are averaged. A row is compared on the cells that it has, so no guess rests on another of its own.
The answer is a *donor*: the training row whose value in that column is nearest to the vote.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.learning.robust import winsorised
from nearkin.learning.tuning.exponential_weights import with_centred_weights
from nearkin.learning.tuning.leave_one_out import choose_rule
from nearkin.learning.tuning.scoring import Scorer
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import VoteRule, Weighting, vote
from nearkin.predictors.cleaning.column_models import (
    MANHATTAN,
    as_classes,
    as_floats,
    has_value,
    holds_classes,
    learn_column,
)
from nearkin.predictors.table.missing_values import MissingValues
from nearkin.runtime.threads import spans
from nearkin.search import build_index
from nearkin.tables.columns import DATE, Table, is_missing, kind_of
from nearkin.tables.encoding.fitting import scale_space
from nearkin.tables.encoding.spaces import LearnedSpace, ScaledSpace

_TUNED_VOTERS, _VOTERS = 64, 128
# Comparing rows on their own cells takes a scan for each. A larger table is searched through an index, with
# the first round's values filled in, and without an ensemble.
_MOST_SCANNED_ROWS = 10_000
_BATCH_SHARES = 1 << 22  # bounds the memory that many classes take
_MOST_TRIED_ROWS, _MOST_HELD_OUT, _FEWEST_HELD_OUT = 30_000, 1000, 5


class ColumnVote(NamedTuple):
    """How a column's neighbours are found and weighed. Without a space, all rows vote alike."""

    space: LearnedSpace | ScaledSpace | None = None
    k: int = 1
    bandwidth: float = 1.0


class Round(NamedTuple):
    table: Table  # the training rows, as this round's models see them
    votes: dict[int, ColumnVote]  # by column


class Imputer(NamedTuple):
    first: Round
    second: Round

    @classmethod
    def fit(cls, table: Table, columns: list[int], seed: int, threads: int) -> Self:
        """Learn to fill some `columns`. Every column of the table that has a value is used."""
        columns = [at for at in columns if has_value(table.columns[at]).any()]

        def learn(seen: Table, number: int) -> Round:
            randoms = {at: np.random.default_rng([seed, number, at]) for at in columns}
            return Round(seen, {at: _learn(_Target(table, at), seen, randoms[at], threads) for at in columns})

        first = learn(table, 0)
        return cls(first, learn(_completed(first, table, threads), 1))

    @property
    def table(self) -> Table:
        return self.first.table

    def donors(self, rows: Table, threads: int, columns: list[int] | None = None) -> dict[int, np.ndarray]:
        """For some columns, or all that can be filled: each row's donor, or -1 if it has a value."""
        rounds, seen = list(self), rows
        if self.table.shape[0] > _MOST_SCANNED_ROWS:
            rounds, seen = [self.second], _completed(self.first, rows, threads)
        return {
            at: _Target(self.table, at).donors(rounds, seen, is_missing(rows.columns[at]), threads)
            for at in columns or self.first.votes
        }


class _Target:
    """One column's known values, as targets."""

    def __init__(self, table: Table, at: int) -> None:
        self.at, self.rows = at, np.flatnonzero(has_value(table.columns[at]))
        values = table.columns[at][self.rows]
        self.is_class = holds_classes(table.names[at], values)
        if self.is_class:
            self.encoded = as_classes(values)
            self._values = self.encoded.values[0]
        else:
            numbers = as_floats(values)
            numbers = numbers / np.abs(numbers).max()  # so that squares stay finite
            self._values = numbers - np.median(numbers)
            self.encoded = EncodedTargets(winsorised(self._values, self._values)[None])

    def donors(self, rounds: list[Round], rows: Table, missing: np.ndarray, threads: int) -> np.ndarray:
        donors = np.full(len(missing), -1)
        if not missing.any():
            return donors
        batches = zip(*(self._votes(it, rows.take(missing), threads) for it in rounds), strict=True)
        means = (np.mean(votes, axis=0) for votes in batches)
        answers = np.concatenate([it.argmax(axis=1) if self.is_class else it for it in means])
        values, firsts = np.unique(self._values, return_index=True)
        donors[missing] = self.rows[firsts[np.searchsorted((values[1:] + values[:-1]) / 2, answers)]]
        return donors

    def _votes(self, source: Round, rows: Table, threads: int) -> Iterator[np.ndarray]:
        """Yield class shares or means, for the rows in batches."""
        (space, k, bandwidth), encoded = source.votes[self.at], self.encoded
        batches = map(rows.take, spans(rows.shape[0], 1 + _BATCH_SHARES // encoded.tally_width))
        if space is None:
            values = encoded.values[0]
            plain = np.bincount(values.astype(np.intp)) / len(values) if self.is_class else values.mean()
            yield from (np.broadcast_to(plain, (it.shape[0], *plain.shape)) for it in batches)
            return
        known, rule = source.table.take(self.rows), VoteRule(k, Weighting("exponential", bandwidth))
        index, unknown = build_index(space.points(known), MANHATTAN, threads), None
        if isinstance(space, LearnedSpace):
            rule = with_centred_weights(rule, [min(_VOTERS, encoded.size)], len(space.members))
            if space.is_ensemble:
                unknown = MissingValues(space, known, list(range(rows.shape[1])), MANHATTAN)
        for batch in batches:
            searched, points = unknown.search_for(index, batch) if unknown else (index, space.points(batch))
            result = vote(NeighborQuery(searched, encoded, points, threads), rule, self.is_class)
            yield result.probabilities[0] if self.is_class else result.answers[0]


def _learn(target: _Target, table: Table, random: np.random.Generator, threads: int) -> ColumnVote:
    known, encoded = table.take(target.rows), target.encoded
    inputs = [at for at, it in enumerate(known.columns) if at != target.at and has_value(it).any()]
    if not inputs or not np.ptp(encoded.values):
        return ColumnVote()
    space: LearnedSpace | ScaledSpace
    if model := learn_column(known, inputs, encoded, random, _TUNED_VOTERS, threads):
        space, rule = model.space._replace(is_ensemble=table.shape[0] <= _MOST_SCANNED_ROWS), model.rule
    else:
        space = scale_space(known, inputs, encoded, "minmax")
        index = build_index(space.points(known), MANHATTAN)
        rule = choose_rule(index, encoded, Scorer(), weighting=Weighting("exponential")).rule
    return ColumnVote(space, int(rule.k or 1), float(rule.weighting.bandwidth or 1))


def _completed(source: Round, rows: Table, threads: int) -> Table:
    """The rows, with their missing cells filled by one round."""
    columns = list(rows.columns)
    for at in source.votes:
        if (missing := is_missing(columns[at])).any():
            donors = _Target(source.table, at).donors([source], rows, missing, threads)
            columns[at] = np.where(missing, source.table.columns[at][donors], columns[at])
    return rows._replace(columns=columns)


def held_out_errors(table: Table, columns: list[int], seed: int, threads: int) -> dict[str, dict[str, Any]]:
    """Learn anew without a fifth of the rows, and fill each of their cells as if it were missing."""
    order = np.random.default_rng(seed).permutation(table.shape[0])[:_MOST_TRIED_ROWS]
    if (count := min(len(order) // 5, _MOST_HELD_OUT)) < _FEWEST_HELD_OUT:
        return {}
    held_out, imputer = (
        table.take(order[:count]),
        Imputer.fit(table.take(order[count:]), columns, seed, threads),
    )
    errors = {}
    for at in imputer.first.votes:
        name, column = table.names[at], imputer.table.columns[at]
        if (rows := held_out.take(has_value(held_out.columns[at]))).shape[0] < _FEWEST_HELD_OUT:
            continue
        truth, known = rows.columns[at], column[has_value(column)]
        filled = column[imputer.donors(rows.emptied([name]), threads, [at])[at]]
        if holds_classes(name, known) and kind_of(column) != DATE:
            values, counts = np.unique(known, return_counts=True)
            measure, found = "share wrong", [np.mean(truth != it) for it in (filled, values[counts.argmax()])]
        else:
            answers = as_floats(filled), as_floats(known).mean()
            found = [np.hypot.reduce(as_floats(truth) - it, initial=0) / len(truth) ** 0.5 for it in answers]
            measure = "RMSE in days" if kind_of(column) == DATE else "RMSE"
        errors[name] = {"measure": measure, "error": float(found[0]), "baseline": float(found[1])}
    return errors
