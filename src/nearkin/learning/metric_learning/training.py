"""Learns the curves that turn a row into a point, so that near points share their target.

Each feature has an axis of its own: a rising curve for a number, a position for each level. All features
also add a free curve to a few shared axes, which express sums and differences of columns. One gate a feature
scales both, so a useless feature fades away as a whole. Distances are Manhattan, a neighbour's vote is
exp(-distance), and Adam lowers the leave-one-out loss of that vote in random batches.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.learning.metric_learning.curves import KnotLayout
from nearkin.learning.metric_learning.levels import chance_levels, lay_out_levels
from nearkin.learning.metric_learning.routines import (
    ANCHOR,
    COST,
    ERROR,
    GRADIENT,
    GROUP,
    MASS,
    MEAN_GAIN,
    QUERIES,
    RATE,
    SQUARE,
    SQUARE_GAIN,
    TARGET,
    UNIT,
    VALUE,
    point_width,
    step_routines,
)
from nearkin.learning.metric_learning.steps import BLOCKS, Batches, Parameters, Room, take_steps
from nearkin.runtime.threads import run_tasks, spans
from nearkin.simd.networks import LANES
from nearkin.simd.routine import aligned_empty

FOLDS = 4
# On about a hundred public tables, larger descents gained little, and these rates and penalties lie in the
# middle of a wide range that does equally well.
_FEWEST_STEPS, _USUAL_STEPS, _MOST_STEPS = 60, 150, 400
_FEWEST_NEIGHBOURS, _USUAL_NEIGHBOURS, _MOST_NEIGHBOURS = 256, 1024, 2048  # in a batch
_MANY_FEATURES = 32  # wider tables get fewer neighbours
_TASK_CELLS = 1 << 23  # places that are read between two chances for Ctrl-C: about a tenth of a second
_SPARE_AXES, _MOST_SHARED_AXES = 4, 23  # shared axes: one a class, and some more
_MOST_SUMMED_CLASSES = 256  # more share these columns, as in feature hashing, which bounds the memory
_RATE, _SHAPE_RATE, _SHARED_RATE = 0.07, 2, 0.3
_FIRST_WEIGHT, _FIRST_SHARED = 0.55, 0.1
_SWAPS = 0.08  # share of a query's features taken from other rows, at 1,000 rows: it stops learning by heart
# Penalties, in units of one row's loss, so that they fade as rows grow many.
_WEIGHT_COST, _GATE_COST, _SHAPE_COST, _SHARED_COST, _LEVEL_COST = 2.0, 10.0, 1.0, 3.0, 2.0


class Examples(NamedTuple):
    """Rows to learn from, none a copy of another."""

    positions: np.ndarray  # (rows, features), counted in the knots of all features
    targets: np.ndarray  # class numbers, or standardised values
    classes: int  # 0 for values
    sample_weights: np.ndarray
    groups: np.ndarray | None  # rows that share a number do not vote on each other
    folds: np.ndarray


def learn_curves(
    layout: KnotLayout, examples: Examples, random: np.random.Generator, threads: int
) -> list[np.ndarray]:
    """For each fold, learn curves from the examples of the others. All start alike, and can be averaged."""
    features, axes = len(layout.ordered), min(_SPARE_AXES + max(examples.classes, 1), _MOST_SHARED_AXES)
    starts = np.zeros((FOLDS, len(layout.steps), 1 + axes))
    starts[:, :, 1:] = random.normal(size=(len(layout.steps), axes)) * _FIRST_SHARED / math.sqrt(features)
    doubts = np.zeros(features)  # each feature's levels that may fit by chance
    for feature in np.flatnonzero(~layout.ordered):
        knots = slice(*layout.firsts[feature : feature + 2])
        levels = examples.positions[:, feature].astype(np.intp) - knots.start
        sums = _target_sums(levels, knots.stop - knots.start, examples)
        starts[:, knots, 0] = lay_out_levels(sums[:, :, 0], sums[:, :, 1:])
        doubts[feature] = chance_levels(levels, examples.targets, examples.classes > 0)
    randoms = random.spawn(FOLDS)
    running = {
        fold: _descend(layout, starts[fold], doubts, examples, fold, randoms[fold]) for fold in range(FOLDS)
    }
    curves = [np.empty(0)] * FOLDS

    def advance(fold: int) -> None:
        if (latest := next(running[fold], None)) is None:
            del running[fold]
        else:
            curves[fold] = latest

    while running:
        run_tasks(advance, list(running), threads)
    return curves


def _target_sums(levels: np.ndarray, count: int, examples: Examples) -> np.ndarray:
    """For each fold and level: the mass of the rows, then their mass by class or times their value."""
    width, cells = 1 + np.clip(examples.classes, 1, _MOST_SUMMED_CLASSES), examples.folds * count + levels
    columns = 1 + examples.targets.astype(np.intp) % _MOST_SUMMED_CLASSES if examples.classes else 1
    amounts = examples.sample_weights if examples.classes else examples.sample_weights * examples.targets
    sums = np.bincount(cells * width + columns, amounts, FOLDS * count * width)
    sums[::width] = np.bincount(cells, examples.sample_weights, FOLDS * count)
    return sums.reshape(FOLDS, count, width)


def _descend(
    layout: KnotLayout,
    start: np.ndarray,
    doubts: np.ndarray,
    examples: Examples,
    fold: int,
    random: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Learn curves without one fold, and yield them now and then, so that the caller can stop for Ctrl-C."""
    rows, features = np.flatnonzero(examples.folds != fold), len(layout.ordered)
    neighbours = _neighbour_count(len(rows), features, examples.classes > 0)
    lanes = -(-start.shape[1] // 8) * 8
    batches = _batches(examples, random.permutation(rows), neighbours, lanes)
    width = point_width(features, lanes)
    room = Room(
        query_places=_zeros(QUERIES, features),
        query_axes=_zeros(features + start.shape[1] - 1, QUERIES),
        asked=_zeros(ERROR + 1, QUERIES),
        votes=_zeros(neighbours, QUERIES),
        points=_zeros(neighbours + QUERIES, width),
        pulls=_zeros(neighbours + QUERIES, width),
        counters=np.array([random.integers(2**62), 0]),
    )
    room.asked[ERROR] = 0.5  # a guess
    now = _parameters(layout, start, doubts, lanes, row_loss=QUERIES * BLOCKS / (UNIT * len(rows)))
    learning_rates = _learning_rates(len(rows))
    for span in spans(len(learning_rates), 1 + _TASK_CELLS // (neighbours * width)):
        take_steps(layout, batches, room, now, learning_rates[span, None])
        yield now.curves[:-1, : start.shape[1]].astype(np.float64)


def _neighbour_count(rows: int, features: int, classifying: bool) -> int:
    """Values gain from near neighbours for longer than classes do."""
    count = min(max(rows // 8, _USUAL_NEIGHBOURS), _MOST_NEIGHBOURS) if classifying else _MOST_NEIGHBOURS
    count = count * _MANY_FEATURES // max(features, _MANY_FEATURES)
    return min(rows, max(count, _FEWEST_NEIGHBOURS))


def _batches(examples: Examples, rows: np.ndarray, neighbours: int, lanes: int) -> Batches:
    count, features, classifying = len(rows), examples.positions.shape[1], examples.classes > 0
    sample_weights, rows = (
        examples.sample_weights / examples.sample_weights[rows].mean(),
        np.resize(rows, count + max(neighbours, QUERIES)),
    )
    facts = np.empty((len(rows), 3), np.float32)  # which holds whole numbers up to 16 million
    facts[:, TARGET], facts[:, MASS], facts[:, GROUP] = (
        examples.targets[rows],
        sample_weights[rows].clip(1e-6),
        rows,
    )
    if examples.groups is not None and np.ptp(examples.groups[rows]):
        facts[:, GROUP] = np.unique(examples.groups[rows], return_inverse=True)[1]
    swapped = min(_SWAPS * math.sqrt(1000 / count), 0.3) if classifying and features > 1 else 0
    return Batches(
        positions=examples.positions.astype(np.float32)[rows],
        facts=facts,
        rows=count,
        swaps=round(swapped * features * QUERIES),
        routines=step_routines(lanes, classifying),
    )


def _parameters(
    layout: KnotLayout, start: np.ndarray, doubts: np.ndarray, lanes: int, row_loss: float
) -> Parameters:
    """`row_loss` is the weight of one row's loss in the slopes of a step."""
    (knots, columns), features = start.shape, len(doubts)
    size = (knots + 1) * lanes
    flat = _zeros(SQUARE + 1, -(-(size + features + 1) // LANES) * LANES)
    table, gates = flat[:, :size].reshape(len(flat), -1, lanes), flat[:, size : size + features + 1]
    table[VALUE, :-1, :columns], table[ANCHOR, :-1, 0] = start, start[:, 0]
    gates[VALUE, -1] = math.log(_FIRST_WEIGHT / math.sqrt(features))
    table[COST, :, 0], table[COST, :, 1:] = _SHAPE_COST * row_loss, _SHARED_COST * row_loss
    gates[RATE], table[RATE, :, 0] = 1, _SHAPE_RATE
    table[RATE, :, 1:] = _SHARED_RATE * math.sqrt(16 / max(features, 16))  # since all features add up there
    # A flag's one step would only repeat its gate, and evade the gate's penalties.
    table[RATE, layout.firsts[1:][layout.ordered & (np.diff(layout.firsts) == 2)] - 1, 0] = 0
    gate_costs = np.column_stack(np.broadcast_arrays(_LEVEL_COST * doubts, _GATE_COST, _WEIGHT_COST))
    views = table[VALUE], gates[VALUE], table[GRADIENT], gates[GRADIENT]
    return Parameters(flat, *views, gate_costs * row_loss, _zeros(knots + 1, lanes))


def _learning_rates(rows: int) -> np.ndarray:
    """The rate of each step: it falls to 0 in the second half, and makes up for Adam's empty averages."""
    count = max(np.clip(rows // 2, _FEWEST_STEPS, _USUAL_STEPS), min(rows // 50, _MOST_STEPS))
    steps = np.arange(1, count + 1)
    unbiased = np.sqrt(1 - (1 - SQUARE_GAIN) ** steps) / (1 - (1 - MEAN_GAIN) ** steps)
    return (_RATE * np.minimum(1, 2 * steps[::-1] / count) * unbiased).astype(np.float32)


def _zeros(*shape: int) -> np.ndarray:
    array = aligned_empty(shape, np.float32)
    array[:] = 0
    return array
