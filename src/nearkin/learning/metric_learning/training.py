"""Learns a distance under which near rows share their target, by neighbourhood components analysis (NCA).

As in NCA, each row is predicted by a soft vote of the others, with weights of exp(-distance), and gradient
descent (here Adam, on mini-batches) lowers the loss of that vote. Unlike in NCA, the distance is Manhattan,
and the map from rows to points is not linear but a sum of curves, one set for each feature.

Each feature has an axis of its own: a rising curve for a number, a position for each level of a category. All
features also add to a few shared axes, which can express sums and differences of columns. One weight for each
feature scales both, so that a useless feature fades away as a whole. The module `curves` has the details.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.learning.metric_learning.curves import KnotLayout
from nearkin.learning.metric_learning.levels import initial_level_positions, spurious_levels
from nearkin.learning.metric_learning.routines import (
    ANCHOR,
    ERROR,
    GRADIENT,
    GRADIENT_UNIT,
    GROUP,
    MOMENT_1_RATE,
    MOMENT_2,
    MOMENT_2_RATE,
    PENALTY,
    QUERIES,
    RATE,
    TARGET,
    VALUE,
    WEIGHT,
    point_width,
    step_routines,
)
from nearkin.learning.metric_learning.screening import initial_weights
from nearkin.learning.metric_learning.steps import BLOCKS, Batches, Parameters, Workspace, take_steps
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search import round_up
from nearkin.simd.networks import LANES
from nearkin.simd.routine import aligned_empty

FOLDS = 4  # a metric is learned without each fold, for cross-fitting, and the model combines them

# On about a hundred public tables, more steps and neighbours gained little, and these learning rates and
# penalties lie in the middle of a wide range that does equally well.
_FEWEST_STEPS, _USUAL_STEPS, _MOST_STEPS = 60, 150, 400
_FEWEST_NEIGHBOURS, _USUAL_NEIGHBOURS, _MOST_NEIGHBOURS = 256, 1024, 2048  # in a batch
_MANY_FEATURES = 32  # wider tables get fewer neighbours
_TASK_CELLS = 1 << 23  # coordinates that are computed between checks for Ctrl-C: about a tenth of a second
_SPARE_AXES, _MOST_SHARED_AXES = 4, 23  # there is a shared axis for each class, and this many spare ones
_MOST_SUMMED_CLASSES = 256  # further classes share these columns, as in feature hashing, to bound the memory

_LEARNING_RATE = 0.07
_OWN_RATE, _SHARED_RATE = 2, 0.3  # factors on it, for the curves on the own and on the shared axes
_INITIAL_OWN, _INITIAL_SHARED = 0.55, 0.1  # the scale of those axes at the start, times sqrt(features)
# Swap noise against overfitting: the share of a query's features taken from other rows, at 1,000 rows.
# It rises with the error, since noisy targets are overfitted the most. Classes always get the least share.
_LEAST_SWAPS, _MOST_SWAPS = 0.08, 0.2
_SWAP_LIMIT = 0.3  # however few the rows

# Penalties, in units of one row's loss, so that they matter less the more rows there are.
_WEIGHT_PENALTY = 2.0  # L1, on a feature's weight on its own axis
_LARGE_WEIGHT_PENALTY = 10.0  # L2, on a log weight above 0
_LEVEL_PENALTY = 2.0  # on a category's log weight, for each of its `spurious_levels`
_OWN_PENALTY = 1.0  # L2, on an own curve's change from its start
_SHARED_PENALTY = 3.0  # L2, on the shared curves


class Examples(NamedTuple):
    """The distinct rows to learn from."""

    positions: np.ndarray  # (rows, features): each value's position on the curves
    targets: np.ndarray  # class numbers, or standardised values
    classes: int  # 0 for regression
    sample_weights: np.ndarray
    groups: np.ndarray | None  # rows that share a number do not vote on each other
    folds: np.ndarray


def learn_curves(
    layout: KnotLayout, examples: Examples, random: np.random.Generator, threads: int
) -> np.ndarray:
    """Learn curves without each fold in turn. All runs start alike, so their results can be averaged."""
    features, axes = len(layout.ordered), min(_SPARE_AXES + max(examples.classes, 1), _MOST_SHARED_AXES)
    starts = np.zeros((FOLDS, len(layout.steps), 1 + axes))
    starts[:, :, 1:] = random.normal(size=(len(layout.steps), axes)) * _INITIAL_SHARED
    spurious = np.zeros(features)
    for feature in np.flatnonzero(~layout.ordered):
        knots = slice(*layout.first_knots[feature : feature + 2])
        levels = examples.positions[:, feature].astype(np.intp) - knots.start
        sums = _target_sums(levels, knots.stop - knots.start, examples)
        starts[:, knots, 0] = initial_level_positions(sums[:, :, 0], sums[:, :, 1:])
        spurious[feature] = spurious_levels(levels, examples.targets, examples.classes > 0)
    randoms = random.spawn(FOLDS)
    running = {
        fold: _train_fold(layout, starts[fold], spurious, examples, fold, randoms[fold])
        for fold in range(FOLDS)
    }
    curves = [np.empty(0)] * FOLDS

    def advance(fold: int) -> None:
        if (latest := next(running[fold], None)) is None:
            del running[fold]
        else:
            curves[fold] = latest

    while running:
        run_tasks(advance, list(running), threads)
    return np.array(curves)


def _target_sums(levels: np.ndarray, count: int, examples: Examples) -> np.ndarray:
    """For each fold and level: the sum of sample weights, then that sum by class or times the target."""
    width, cells = 1 + np.clip(examples.classes, 1, _MOST_SUMMED_CLASSES), examples.folds * count + levels
    columns = 1 + examples.targets.astype(np.intp) % _MOST_SUMMED_CLASSES if examples.classes else 1
    amounts = examples.sample_weights if examples.classes else examples.sample_weights * examples.targets
    sums = np.bincount(cells * width + columns, amounts, FOLDS * count * width)
    sums[::width] = np.bincount(cells, examples.sample_weights, FOLDS * count)
    return sums.reshape(FOLDS, count, width)


def _train_fold(
    layout: KnotLayout,
    start: np.ndarray,
    spurious: np.ndarray,
    examples: Examples,
    fold: int,
    random: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Learn curves without one fold. Yields them at intervals, so that the caller can stop for Ctrl-C."""
    rows, features = np.flatnonzero(examples.folds != fold), len(layout.ordered)
    neighbours = _neighbour_count(len(rows), features, examples.classes > 0)
    lanes = round_up(start.shape[1], 8)
    batches = _batches(examples, random.permutation(rows), neighbours, lanes)
    width = point_width(features, lanes)
    workspace = Workspace(
        query_positions=_zeros(QUERIES, features),
        query_axes=_zeros(features + start.shape[1] - 1, QUERIES),
        query_data=_zeros(ERROR + 1, QUERIES),
        votes=_zeros(neighbours, QUERIES),
        points=_zeros(neighbours + QUERIES, width),
        point_gradients=_zeros(neighbours + QUERIES, width),
        counters=np.array([random.integers(2**62), 0]),
    )
    workspace.query_data[ERROR] = batches.chance_error / 2  # a first guess
    # A straight and a squared term tell up to three levels apart. One more knot stands for unseen ones.
    testable = layout.ordered | (np.diff(layout.first_knots) <= 4)
    weights = initial_weights(
        batches.positions[: len(rows)], testable, batches.row_data[: len(rows), TARGET], examples.classes > 0
    )
    params = _parameters(
        layout, start, weights, spurious, lanes, row_loss=QUERIES * BLOCKS / (GRADIENT_UNIT * len(rows))
    )
    learning_rates = _learning_rates(len(rows))
    for span in spans(len(learning_rates), 1 + _TASK_CELLS // (neighbours * width)):
        take_steps(layout, batches, workspace, params, learning_rates[span, None])
        yield params.curves[:-1, : start.shape[1]].astype(np.float64)


def _neighbour_count(rows: int, features: int, classifying: bool) -> int:
    """The neighbours in a batch. Regression gains more from a larger batch than classification."""
    count = min(max(rows // 8, _USUAL_NEIGHBOURS), _MOST_NEIGHBOURS) if classifying else _MOST_NEIGHBOURS
    count = count * _MANY_FEATURES // max(features, _MANY_FEATURES)
    return min(rows, max(count, _FEWEST_NEIGHBOURS))


def _batches(examples: Examples, rows: np.ndarray, neighbours: int, lanes: int) -> Batches:
    """Arrange the shuffled `rows` of the examples for `take_steps`."""
    count, features, classifying = len(rows), examples.positions.shape[1], examples.classes > 0
    sample_weights = examples.sample_weights / examples.sample_weights[rows].mean()
    rows = np.resize(rows, count + max(neighbours, QUERIES))  # repeats the first rows at the end
    row_data = np.empty((len(rows), 3), np.float32)  # exact for class and row numbers up to 16 million
    row_data[:, TARGET] = examples.targets[rows]
    row_data[:, WEIGHT] = sample_weights[rows].clip(1e-6)
    row_data[:, GROUP] = rows  # so that no row votes on itself
    if examples.groups is not None and np.ptp(examples.groups[rows]):
        row_data[:, GROUP] = np.unique(examples.groups[rows], return_inverse=True)[1]
    swapped = np.array([_LEAST_SWAPS * classifying, _MOST_SWAPS]) * math.sqrt(1000 / count) * (features > 1)
    least_swaps, most_swaps = (swapped.clip(max=_SWAP_LIMIT) * features * QUERIES).tolist()
    chance_error = 1.0  # the variance of standardised targets
    if classifying:
        shares = np.bincount(row_data[:count, TARGET].astype(np.intp), row_data[:count, WEIGHT]) / count
        chance_error = float((shares * (1 - shares) ** 2).sum()) + 1e-9
    return Batches(
        positions=examples.positions.astype(np.float32)[rows],
        row_data=row_data,
        rows=count,
        swaps=(least_swaps, most_swaps),
        chance_error=chance_error,
        routines=step_routines(lanes, classifying),
    )


def _parameters(
    layout: KnotLayout,
    start: np.ndarray,
    weights: np.ndarray,
    spurious: np.ndarray,
    lanes: int,
    row_loss: float,
) -> Parameters:
    """Set up the parameters from their `start` and the features' `weights`, with their penalties and rates.

    `row_loss` is the weight of one training row's loss in the gradient of a step.
    """
    (knots, columns), features = start.shape, len(spurious)
    size = (knots + 1) * lanes
    flat = _zeros(MOMENT_2 + 1, round_up(size + features + 1, LANES))
    table = flat[:, :size].reshape(len(flat), -1, lanes)
    log_weights = flat[:, size : size + features + 1]
    table[VALUE, :-1, :columns], table[ANCHOR, :-1, 0] = start, start[:, 0]
    effective_features = np.square(weights).sum()
    table[VALUE, :, 1:] /= math.sqrt(effective_features)
    log_weights[VALUE] = np.log([*weights, _INITIAL_OWN / math.sqrt(effective_features)])
    table[PENALTY, :, 0], table[PENALTY, :, 1:] = _OWN_PENALTY * row_loss, _SHARED_PENALTY * row_loss
    log_weights[RATE], table[RATE, :, 0] = 1, _OWN_RATE
    # All features add up on the shared axes, so each moves more slowly there if they are many.
    table[RATE, :, 1:] = _SHARED_RATE * math.sqrt(16 / max(effective_features, 16))
    # Freeze the one step of a binary feature, which would act as a second weight without the penalties.
    is_binary = layout.ordered & (np.diff(layout.first_knots) == 2)
    table[RATE, layout.first_knots[1:][is_binary] - 1, 0] = 0
    weight_penalties = np.column_stack(
        np.broadcast_arrays(_LEVEL_PENALTY * spurious, _LARGE_WEIGHT_PENALTY, _WEIGHT_PENALTY)
    )
    views = table[VALUE], log_weights[VALUE], table[GRADIENT], log_weights[GRADIENT]
    return Parameters(flat, *views, weight_penalties * row_loss, _zeros(knots + 1, lanes))


def _learning_rates(rows: int) -> np.ndarray:
    """Each step's rate: constant, then falling to 0 in the second half, with Adam's bias correction."""
    count = max(np.clip(rows // 2, _FEWEST_STEPS, _USUAL_STEPS), min(rows // 50, _MOST_STEPS))
    steps = np.arange(1, count + 1)
    bias_correction = np.sqrt(1 - (1 - MOMENT_2_RATE) ** steps) / (1 - (1 - MOMENT_1_RATE) ** steps)
    return (_LEARNING_RATE * np.minimum(1, 2 * steps[::-1] / count) * bias_correction).astype(np.float32)


def _zeros(*shape: int) -> np.ndarray:
    array = aligned_empty(shape, np.float32)
    array[:] = 0
    return array
