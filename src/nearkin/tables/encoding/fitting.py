"""The steps of fitting a table's encoding: dropping ids, sampling rows, and learning or scaling a space."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nearkin.learning.metric_learning.training import FOLDS, Examples, learn_curves
from nearkin.learning.robust import standardised, winsorised
from nearkin.learning.splits import group_folds
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.runtime.warn import warn
from nearkin.tables.columns import TEXT, Table, is_missing, kind_of
from nearkin.tables.diagnostics.warnings import IgnoredColumnWarning
from nearkin.tables.duplicates import group_duplicates, number_values
from nearkin.tables.encoding.features import find_features, knot_layout, knot_positions, plain_features
from nearkin.tables.encoding.jumps import with_jumps
from nearkin.tables.encoding.scaling import learn_scaling
from nearkin.tables.encoding.spaces import LearnedSpace, ScaledSpace

_MOST_EXAMPLES = 100_000  # metric learning takes too few steps to visit more rows than this
_FEWEST_EXAMPLES = 12  # with fewer, columns are only scaled


class LearningSample(NamedTuple):
    """The distinct training rows that metric learning sees."""

    duplicate_ids: np.ndarray  # for every training row: duplicates share a number
    groups: np.ndarray | None  # for every training row: the user's group. Duplicates take that of the first.
    rows: np.ndarray
    sample_weights: np.ndarray  # of `rows`, each summed over its duplicates
    distinct_rows: int  # the number with a sample weight above 0, in the sample or not
    singletons: int  # those of them that are the only row of their class

    def is_enough_to_learn(self, encoded: EncodedTargets) -> bool:
        targets = encoded.values[0, self.rows]
        return self.distinct_rows - self.singletons >= _FEWEST_EXAMPLES and targets.min() < targets.max()

    @property
    def left_out_together(self) -> np.ndarray | None:
        """The groups for leave-one-out: the user's, or else those of duplicates, if there are any."""
        if self.groups is not None:
            return self.groups
        return self.duplicate_ids if self.duplicate_ids.max() + 1 < len(self.duplicate_ids) else None


class LearnedMetric(NamedTuple):
    """The result of metric learning."""

    space: LearnedSpace
    folds: np.ndarray  # for every training row
    positions: np.ndarray  # of every training row, on the curves
    examples: Examples


def find_identifiers(table: Table, named: bool, free_text: Collection[str] = ()) -> dict[str, str]:
    """Find the id columns, warn of each, and give each one's reason. If all look like ids, none counts.

    `named` says that the table has column names, without which numbers are never taken for ids.
    """
    reasons = identifier_reasons(table, named, free_text)
    if len(reasons) == len(table.names):
        return {}
    for name, reason in reasons.items():
        warn(f"Column {name!r} is left out: {reason}. drop_ids=False keeps it.", IgnoredColumnWarning)
    return reasons


def identifier_reasons(table: Table, named: bool, free_text: Collection[str] = ()) -> dict[str, str]:
    """For each column that looks like an id, why it does."""
    suspects = [
        at
        for at, column in enumerate(table.columns)
        if column.ndim == 1
        and table.names[at] not in free_text
        and (_seldom_repeats(column) if kind_of(column) == TEXT else named)
    ]
    if not (suspects or named):
        return {}
    import polars as pl

    from nearkin.tables.diagnostics.ids import SAVED_INDEX, identifier_reason, index_names

    reasons = dict.fromkeys(index_names(table.names), SAVED_INDEX)
    for at in suspects:
        name, column = table.names[at], table.columns[at]
        if kind_of(column) == TEXT:
            values = pl.Series(name, column.tolist(), pl.String)
        elif column.dtype.kind in "iuf":
            values = pl.Series(name, column, nan_to_null=True)
        else:
            continue
        if name not in reasons and (reason := identifier_reason(values, first=at == 0)):
            reasons[name] = reason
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
    """Whether over half of the texts are distinct: a quick test that every text id passes."""
    cells = texts.tolist()
    distinct = set(cells)
    return 2 * len(distinct) > len(cells) - (cells.count(None) if None in distinct else 0)


def draw_sample(
    table: Table,
    columns: list[int],
    encoded: EncodedTargets,
    groups: np.ndarray | None,
    random: np.random.Generator,
) -> LearningSample:
    """Merge duplicate rows, and sample up to _MOST_EXAMPLES of the distinct ones."""
    duplicate_ids = group_duplicates([table.columns[at] for at in columns], encoded.values[0])
    sample_weights = np.bincount(duplicate_ids, encoded.sample_weights)
    firsts = np.unique(duplicate_ids, return_index=True)[1]
    chosen = np.flatnonzero(sample_weights)
    distinct_rows, singletons = len(chosen), 0
    if encoded.class_weights is not None:
        singletons = int((np.bincount(encoded.values[0, firsts[chosen]].astype(np.intp)) == 1).sum())
    if groups is not None:
        groups = _ungroup_single_group_classes(groups[firsts[duplicate_ids]], duplicate_ids, encoded)
        groups = groups if np.ptp(groups[firsts[chosen]]) else None
    if len(chosen) > _MOST_EXAMPLES:
        chosen = np.sort(random.choice(chosen, _MOST_EXAMPLES, replace=False))
    return LearningSample(
        duplicate_ids, groups, firsts[chosen], sample_weights[chosen], distinct_rows, singletons
    )


def _ungroup_single_group_classes(
    groups: np.ndarray, duplicate_ids: np.ndarray, encoded: EncodedTargets
) -> np.ndarray:
    """Where a class occurs in only one group, make each of its distinct rows a group.

    With that group left out, no neighbour would have the class, so it could never be predicted in tuning.
    """
    if encoded.class_weights is None:
        return groups
    classes, count = encoded.values[0].astype(np.intp), groups.max() + 1
    groups_of_class = np.bincount(np.unique(classes * count + groups) // count)
    return number_values(np.where(groups_of_class[classes] == 1, count + duplicate_ids, groups))


def scale_space(table: Table, columns: list[int], encoded: EncodedTargets, scale: str) -> ScaledSpace:
    """Encode the columns without learning from the targets: one-hot levels, and the named scaling."""
    counted = table if encoded.sample_weights is None else table.take(encoded.sample_weights > 0)
    space = ScaledSpace(plain_features(counted, columns), None)
    if scale == "none":
        return space
    scaling = learn_scaling(points := space.points(table), scale, encoded.sample_weights)
    for at in table.axes:  # a text or vector is scaled as a whole, and counts as one column
        own = (np.array(space.owners()) == at) & (np.ptp(points, axis=0) > 0)
        scaling.spread[own] = np.linalg.norm(scaling.spread[own], 1 if scale == "minmax" else 2)
    return space._replace(scaling=scaling)


def learn_space(
    table: Table,
    columns: list[int],
    encoded: EncodedTargets,
    sample: LearningSample,
    random: np.random.Generator,
    threads: int,
) -> LearnedMetric | None:
    """Learn the metric, or give None where there is too little to learn from."""
    rows, targets = table.take(sample.rows), encoded.values[0, sample.rows]
    features = find_features(rows, columns)
    if not (features and sample.is_enough_to_learn(encoded)):
        return None
    sample_weights, classes = sample.sample_weights, 0
    if encoded.class_weights is None:
        targets = standardised(winsorised(targets, targets))
    else:
        classes = len(encoded.class_weights[0])
        sample_weights = sample_weights * encoded.class_weights[0][targets.astype(int)]
    features = with_jumps(features, rows, targets, classes > 0, random)
    folds = assign_folds(sample, targets, random)
    groups = None if sample.groups is None else sample.groups[sample.rows]
    positions = knot_positions(features, table)
    examples = Examples(positions[sample.rows], targets, classes, sample_weights, groups, folds[sample.rows])
    curves = learn_curves(knot_layout(features, rows, examples.positions), examples, random, threads)
    return LearnedMetric(
        LearnedSpace(features, curves.mean(axis=0), curves), folds.astype(np.uint8), positions, examples
    )


def assign_folds(sample: LearningSample, targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Give every training row its fold. Folds are stratified, and keep groups and duplicates together."""
    if sample.groups is not None:
        by_group = np.arange(sample.groups.max() + 1) % FOLDS
        groups = sample.groups[sample.rows]
        by_group[groups] = group_folds(groups, targets, FOLDS, random)
        return by_group[sample.groups]
    by_duplicate = np.arange(sample.duplicate_ids.max() + 1) % FOLDS
    order = np.lexsort((random.random(len(targets)), targets))
    by_duplicate[sample.duplicate_ids[sample.rows[order]]] = np.arange(len(order)) % FOLDS
    return by_duplicate[sample.duplicate_ids]
