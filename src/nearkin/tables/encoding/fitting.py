"""Learns a space from a table and its targets."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nearkin.learning.metric_learning.training import FOLDS, Examples, learn_curves
from nearkin.learning.splits import group_folds
from nearkin.learning.voting.encoded_targets import Voters
from nearkin.runtime.warn import warn
from nearkin.tables.columns import TEXT, Table, is_missing, kind_of
from nearkin.tables.diagnostics.warnings import IgnoredColumnWarning
from nearkin.tables.duplicates import group_copies, number_values
from nearkin.tables.encoding.features import find_features, lay_out, place_rows, plain_features
from nearkin.tables.encoding.jumps import with_jumps
from nearkin.tables.encoding.scaling import learn_scaling
from nearkin.tables.encoding.spaces import LearnedSpace, ScaledSpace

_MOST_EXAMPLES = 100_000  # the batches of a whole fit hold fewer queries than this
_FEWEST_EXAMPLES = 12  # with fewer, columns are only scaled


class Sample(NamedTuple):
    """The distinct training rows that learning sees."""

    copies: np.ndarray  # for every training row: copies share a number
    groups: np.ndarray | None  # for every training row: the user's group, or that of its first copy
    rows: np.ndarray
    masses: np.ndarray  # of `rows`, with their copies
    cases: int  # distinct rows that have a vote, in the sample or not

    @property
    def left_out_together(self) -> np.ndarray | None:
        if self.groups is not None:
            return self.groups
        return self.copies if self.copies.max() + 1 < len(self.copies) else None


class CrossFit(NamedTuple):
    space: LearnedSpace
    fold_curves: list[np.ndarray]  # each learned without the rows of its fold
    folds: np.ndarray  # for every training row
    places: np.ndarray  # of every training row, on the curves


def find_identifiers(table: Table, named: bool) -> dict[str, str]:
    """Give the reason for each column that only names rows, and warn of it. One column always stays."""
    suspects = [
        place
        for place, column in enumerate(table.columns)
        if (_seldom_repeats(column) if kind_of(column) == TEXT else named)
    ]
    if not (suspects or named):
        return {}
    import polars as pl

    from nearkin.tables.diagnostics.ids import SAVED_INDEX, identifier_reason, index_names

    reasons = dict.fromkeys(index_names(table.names), SAVED_INDEX)
    for place in suspects:
        name, column = table.names[place], table.columns[place]
        if kind_of(column) == TEXT:
            values = pl.Series(name, column.tolist(), pl.String)
        elif column.dtype.kind in "iuf":
            values = pl.Series(name, column, nan_to_null=True)
        else:
            continue
        if name not in reasons and (reason := identifier_reason(values, first=place == 0)):
            reasons[name] = reason
    if len(reasons) == len(table.names):
        return {}
    for name, reason in reasons.items():
        warn(f"Column {name!r} is left out: {reason}. drop_ids=False keeps it.", IgnoredColumnWarning)
    return reasons


def without_unused_values(table: Table, ignored: Collection[str]) -> Table:
    """Empty the ignored columns, which may be private, except for one id that names the rows."""
    if len(ignored) < 2:
        return table
    from nearkin.tables.diagnostics.ids import is_named_as_id

    filled = [name for name in ignored if not is_missing(table.columns[table.names.index(name)]).all()]
    row_names = next(filter(is_named_as_id, filled), filled[0] if filled else None)
    return table.emptied([name for name in filled if name != row_names])


def _seldom_repeats(texts: np.ndarray) -> bool:
    """No other text is an id, and this is quicker to tell."""
    cells = texts.tolist()
    distinct = set(cells)
    return 2 * len(distinct) > len(cells) - (cells.count(None) if None in distinct else 0)


def draw_sample(
    table: Table, columns: list[int], voters: Voters, groups: np.ndarray | None, random: np.random.Generator
) -> Sample:
    copies = group_copies([table.columns[place] for place in columns], voters.targets[0])
    masses, firsts = np.bincount(copies, voters.masses), np.unique(copies, return_index=True)[1]
    chosen = np.flatnonzero(masses)
    cases = len(chosen)
    if groups is not None:
        groups = _parted(groups[firsts[copies]], copies, voters)
        groups = groups if np.ptp(groups[firsts[chosen]]) else None
    if len(chosen) > _MOST_EXAMPLES:
        chosen = np.sort(random.choice(chosen, _MOST_EXAMPLES, replace=False))
    return Sample(copies, groups, firsts[chosen], masses[chosen], cases)


def _parted(groups: np.ndarray, copies: np.ndarray, voters: Voters) -> np.ndarray:
    """Part the rows of a class that only one group has. No vote could find them, so tuning would give up."""
    if voters.class_weights is None:
        return groups
    classes, count = voters.targets[0].astype(np.intp), groups.max() + 1
    homes = np.bincount(np.unique(classes * count + groups) // count)
    return number_values(np.where(homes[classes] == 1, count + copies, groups))


def scale_space(table: Table, columns: list[int], voters: Voters, scale: str) -> ScaledSpace:
    counted = table if voters.masses is None else table.take(voters.masses > 0)
    space = ScaledSpace(plain_features(counted, columns), None)
    if scale == "none":
        return space
    return space._replace(scaling=learn_scaling(space.points(table), scale, voters.masses))


def learn_space(
    table: Table,
    columns: list[int],
    voters: Voters,
    sample: Sample,
    random: np.random.Generator,
    threads: int,
) -> CrossFit | None:
    """Learn the metric, or give None where there is too little to learn from."""
    rows, targets = table.take(sample.rows), voters.targets[0, sample.rows]
    features = find_features(rows, columns)
    if not features or len(targets) < _FEWEST_EXAMPLES or targets.min() == targets.max():
        return None
    masses, classes = sample.masses, 0
    if voters.class_weights is None:
        targets = targets / np.abs(targets).max()
        targets = (targets - targets.mean()) / targets.std()
    else:
        masses, classes = masses * voters.class_weights[0][targets.astype(int)], len(voters.class_weights[0])
    features = with_jumps(features, rows, targets, classes > 0, random)
    folds = _deal_folds(sample, targets, random)
    groups = None if sample.groups is None else sample.groups[sample.rows]
    places = place_rows(features, table)
    examples = Examples(places[sample.rows], targets, classes, masses, groups, folds[sample.rows])
    curves = learn_curves(lay_out(features, examples.places), examples, random, threads)
    return CrossFit(LearnedSpace(features, np.mean(curves, axis=0)), curves, folds, places)


def _deal_folds(sample: Sample, targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Deal the rows out in the order of their targets, so that the folds are alike."""
    if sample.groups is not None:
        by_group = np.arange(sample.groups.max() + 1) % FOLDS
        groups = sample.groups[sample.rows]
        by_group[groups] = group_folds(groups, targets, FOLDS, random)
        return by_group[sample.groups]
    by_copy = np.arange(sample.copies.max() + 1) % FOLDS
    order = np.lexsort((random.random(len(targets)), targets))
    by_copy[sample.copies[sample.rows[order]]] = np.arange(len(order)) % FOLDS
    return by_copy[sample.copies]
