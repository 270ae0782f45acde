"""Erases what a model still holds of removed rows.

Knots are values of training rows, and the calibration of intervals reveals their targets.
"""

import numpy as np

from nearkin.learning.calibration.intervals import Calibration
from nearkin.tables.columns import Table
from nearkin.tables.encoding.features import LEVEL, Feature
from nearkin.tables.encoding.spaces import LearnedSpace

_FEWEST_RESIDUALS = 100  # enough for a coverage of 0.99


def confined_to(space: LearnedSpace, table: Table) -> LearnedSpace:
    """Move the knots to values that `table` still has. Gives `space` itself if none has to move."""
    features, curves, first = [], [], 0
    stack = [space.curves, *(() if space.fold_curves is None else space.fold_curves)]
    side_by_side = np.hstack(stack)
    for feature in space.features:
        curve, first = side_by_side[first : first + feature.size], first + feature.size
        if feature.is_ordered:
            feature, curve = _on_known_numbers(feature, curve, table)
        elif feature.aspect == LEVEL:
            feature, curve = _on_known_levels(feature, curve, table)
        features.append(feature)
        curves.append(curve)
    if all(new is old for new, old in zip(features, space.features, strict=True)):
        return space
    mean, *of_folds = map(np.ascontiguousarray, np.hsplit(np.concatenate(curves), len(stack)))
    return space._replace(
        features=features, curves=mean, fold_curves=np.array(of_folds) if of_folds else None
    )


def without_traces(
    calibration: Calibration, kept: np.ndarray, removed_targets: np.ndarray, kept_targets: np.ndarray
) -> Calibration | None:
    """Drop the removed rows from a calibration. Gives None if too few residuals are left."""
    floors, predictions, ratios, weights, rows = calibration
    if rows is None or (stay := kept[rows]).sum() < min(_FEWEST_RESIDUALS, kept.sum() / 2):
        return None
    # A prediction can equal a removed neighbour's target. It then moves to the nearest remaining target.
    predictions = predictions[:, stay]
    traces = np.isclose(
        predictions, _nearest_among(predictions, np.unique(removed_targets)), rtol=1e-12, atol=0
    )
    predictions[traces] = _nearest_among(predictions[traces], np.unique(kept_targets))
    return Calibration(floors, predictions, ratios[:, stay], weights[stay], (np.cumsum(kept) - 1)[rows[stay]])


def _nearest_among(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Move each value to the nearest of the sorted numbers `known`."""
    above = np.searchsorted(known, values).clip(max=len(known) - 1)
    below = (above - 1).clip(min=0)
    return np.where(np.abs(values - known[below]) < np.abs(known[above] - values), known[below], known[above])


def _on_known_numbers(feature: Feature, curve: np.ndarray, table: Table) -> tuple[Feature, np.ndarray]:
    """Slide each knot along the curve, to the nearest value that is left."""
    numbers = feature._replace(fill=np.nan).numbers(table)
    known = np.unique(numbers[np.isfinite(numbers)])
    moved = _nearest_among(np.append(feature.knots, feature.fill), known if len(known) else np.zeros(1))
    knots, fill = np.unique(moved[:-1]), float(moved[-1])
    if fill == feature.fill and np.array_equal(knots, feature.knots):
        return feature, curve
    heights = [np.interp(knots, feature.knots, axis) for axis in curve.T]
    return feature._replace(knots=knots, fill=fill), np.column_stack(heights)


def _on_known_levels(feature: Feature, curve: np.ndarray, table: Table) -> tuple[Feature, np.ndarray]:
    """Drop the levels without rows. One that is left only in another letter case takes that spelling."""
    column, levels = table.columns[feature.column], feature.knots
    present = set(column.tolist())
    if present.issuperset(levels.tolist()):
        return feature, curve
    positions, firsts = np.unique(feature.positions(table).astype(np.intp), return_index=True)
    firsts, positions = firsts[positions < len(levels)], positions[positions < len(levels)]
    names = [
        level if level in present else spelt
        for level, spelt in zip(levels[positions], column[firsts], strict=True)
    ]
    return feature._replace(knots=np.array(names, object)), curve[[*positions, len(levels)]]
