"""A model of one column from the others: what imputation and the search for odd cells share."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nearkin.learning.metric_learning.cross_fitting import cross_fit
from nearkin.learning.tuning.exponential_weights import candidate_ks, choose_exponential_rule, typical_weight
from nearkin.learning.tuning.leave_one_out import sample_rows
from nearkin.learning.tuning.sweep import Sweep
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import VoteRule
from nearkin.metrics import resolve_metric
from nearkin.tables.columns import DATE, TEXT, VECTOR, Table, is_missing, kind_of
from nearkin.tables.diagnostics.ids import holds_codes, is_named_as_id
from nearkin.tables.duplicates import number_values
from nearkin.tables.encoding.fitting import draw_sample, learn_space
from nearkin.tables.encoding.spaces import LearnedSpace
from nearkin.tables.free_text import is_free_text

MANHATTAN = resolve_metric("manhattan", {})
OWN_CODES = "its codes seldom repeat"
_SCORED_ROWS = 500  # enough to choose a bandwidth


class ColumnModel(NamedTuple):
    """A distance under which near rows have like values in one column, and how those rows vote."""

    space: LearnedSpace
    rule: VoteRule
    left_out: NeighborQuery  # the training rows, each searched in the space that was learned without it


def comparable_columns(table: Table, ignored: Collection[str], declared: Collection[str] = ()) -> list[int]:
    """The columns of numbers, dates and categories: those that can be predicted, and can predict.

    Text that is `declared` as categories is never taken for free text.
    """

    def is_comparable(name: str, column: np.ndarray) -> bool:
        if name in ignored or kind_of(column) == VECTOR or (missing := is_missing(column)).all():
            return False
        return kind_of(column) != TEXT or name in declared or not is_free_text(name, column[~missing])

    return [at for at, name in enumerate(table.names) if is_comparable(name, table.columns[at])]


def has_value(column: np.ndarray) -> np.ndarray:
    """Mark the cells that can be learned from. An infinity cannot."""
    return np.isfinite(column) if column.ndim == 1 and column.dtype.kind == "f" else ~is_missing(column)


def holds_classes(name: str, values: np.ndarray) -> bool:
    """Whether a mean of the values would make no sense, or say no more than a majority does."""
    if kind_of(values) == TEXT or is_named_as_id(name) or len(np.unique(values)) <= 2:
        return True
    return holds_codes(name, values) and not holds_own_codes(name, values)


def holds_own_codes(name: str, column: np.ndarray) -> bool:
    """Whether most rows have a code of their own, such as a phone number, which no other row may be given."""
    values = column[has_value(column)]
    return holds_codes(name, values) and len(np.unique(values)) > len(values) / 2


def as_floats(values: np.ndarray) -> np.ndarray:
    """Dates count in days."""
    if kind_of(values) == DATE:
        return (values - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    return values.astype(float)


def as_classes(values: np.ndarray) -> EncodedTargets:
    numbers = number_values(values)
    return EncodedTargets(numbers[None], [np.ones(numbers.max() + 1)])


def learn_column(
    table: Table,
    inputs: list[int],
    targets: EncodedTargets,
    random: np.random.Generator,
    most_k: int,
    threads: int = 1,
) -> ColumnModel | None:
    """Learn to predict `targets` from some columns. None if there is too little to learn from."""
    sample = draw_sample(table, inputs, targets, None, random)
    if not (learned := learn_space(table, inputs, targets, sample, random, threads)):
        return None
    assert learned.space.fold_curves is not None
    index = cross_fit(learned.positions, learned.space.fold_curves, learned.folds, MANHATTAN, threads)
    groups = sample.left_out_together
    scored = NeighborQuery(index, targets, None, threads, sample_rows(targets, _SCORED_ROWS)[0], groups)
    k = min(candidate_ks(scored, None, typical_weight(sample.sample_weights))[-1], most_k)
    rule = choose_exponential_rule(Sweep(scored, k, "nearest"), [k], None, scored.size).rule
    return ColumnModel(learned.space, rule, NeighborQuery(index, targets, None, threads, None, groups))
