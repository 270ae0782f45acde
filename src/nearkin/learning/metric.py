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
from scipy.sparse import block_diag, coo_array

from nearkin.learning.metric_kernels import add_curves, add_distances, add_pulls, add_slopes

_QUERIES, _MOST_NEIGHBOURS, _FEWEST_NEIGHBOURS = 128, 2048, 256  # in a batch
_BATCH_CELLS = 1 << 17  # wider tables get fewer neighbours
_PAIRS = 100  # that carry a query's slope, on average
_FEWEST_STEPS, _USUAL_STEPS, _MOST_STEPS = 60, 150, 400
_SPARE_AXES, _MOST_SHARED_AXES = 4, 24  # shared axes: one a class, and some more
_RATE, _SHARED_RATE = 0.06, 0.3
_FIRST_WEIGHT, _FIRST_SHARED = 0.7, 0.1
_BEND = 0.4  # a bend in a shared curve comes dearer than its straight part
_SWAPS = 0.1  # share of a query's features taken from other rows, at 1,000 rows: it stops learning by heart
_HOPELESS = 0.01  # a row with a smaller vote for its class is left to be wrong
# Penalties, in units of one row's loss, so that they fade as rows grow many.
_WEIGHT_COST, _GATE_COST, _SHAPE_COST, _SHARED_COST = 2.0, 10.0, 6.0, 2.0
_LEVEL_COST, _HARMLESS_LEVELS = 2.0, 10
_SHRINKAGE = 10  # rows of the mean target that join each level


class Knots(NamedTuple):
    """A feature's knots: where they start on its own axis, and whether they must keep their order."""

    heights: np.ndarray
    ordered: bool


class Examples(NamedTuple):
    """Rows to learn from, none a copy of another."""

    places: np.ndarray  # (rows, features), counted in the knots of all features
    targets: np.ndarray  # class numbers, or standardised values
    masses: np.ndarray
    groups: np.ndarray | None = None  # rows that share a number do not vote on each other

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(
            self.places[rows],
            self.targets[rows],
            self.masses[rows],
            None if self.groups is None else self.groups[rows],
        )


def embed(places: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Give each row's point."""
    points = np.zeros((len(places), places.shape[1] + curves.shape[1] - 1))
    add_curves(places, curves, points)
    return points


class Parameters(NamedTuple):
    scale: np.ndarray  # (1,): the logarithm of a factor on all own axes
    gates: np.ndarray  # (features,): logarithms
    shapes: np.ndarray  # (knots,): a level's position, or the logarithm of a step's stretch
    shared: np.ndarray  # (knots, shared axes)


class CurveFamily:
    """Maps parameters to curves, and slopes back. Fits from one family start alike, and can be averaged."""

    def __init__(
        self, knots: list[Knots], examples: Examples, classes: int, random: np.random.Generator
    ) -> None:
        sizes = [len(some.heights) for some in knots]
        self.classes, self.features = classes, len(knots)
        self.owners = np.repeat(np.arange(len(knots)), sizes)
        self.ordered = np.repeat([some.ordered for some in knots], sizes)
        own, shared = zip(*map(_bases, knots), strict=True)
        self.own_basis, self.shared_basis = (
            block_diag(list(map(coo_array, it)), "csr") for it in (own, shared)
        )
        self.own_back, self.shared_back = self.own_basis.T.tocsr(), self.shared_basis.T.tocsr()
        axes = min(_SPARE_AXES + max(classes, 1), _MOST_SHARED_AXES)
        self.first_shared = random.normal(size=(sum(sizes), axes)) * _FIRST_SHARED / math.sqrt(len(knots))
        self.levels = [
            (feature, np.flatnonzero(self.owners == feature))
            for feature, some in enumerate(knots)
            if not some.ordered
        ]
        self.directions = [
            np.linalg.svd(profile * np.sqrt(shares)[:, None], full_matrices=False)[2][0]
            for profile, shares in self._profiles(examples)
        ]
        self.level_costs = np.zeros(len(knots))
        for feature, _ in self.levels:
            self.level_costs[feature] = _chance_fit(
                examples.places[:, feature], examples.targets, classes > 0
            )

    def start(self, examples: Examples) -> Parameters:
        """Set levels out along the direction in which their targets differ most."""
        shapes = np.zeros(len(self.owners))
        for (_, knots), direction, (profile, shares) in zip(
            self.levels, self.directions, self._profiles(examples), strict=True
        ):
            positions = profile @ direction
            shapes[knots] = positions / (math.sqrt(shares @ positions**2) + 1e-9)
        return Parameters(np.zeros(1), np.zeros(self.features), shapes, self.first_shared.copy())

    def _profiles(self, examples: Examples) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each feature with levels: how far each level's targets are from the mean, and its share."""
        places, targets, masses, _ = examples
        width = max(self.classes, 1)
        columns, amounts = (targets.astype(int), masses) if self.classes else (0, masses * targets)
        for feature, knots in self.levels:
            levels = places[:, feature].astype(int) - knots[0]
            counts = np.bincount(levels, masses, len(knots))
            sums = np.bincount(levels * width + columns, amounts, len(knots) * width).reshape(-1, width)
            shares = counts / counts.sum()
            yield (sums - np.outer(shares, sums.sum(axis=0))) / (counts + _SHRINKAGE)[:, None], shares

    def curves(self, now: Parameters) -> np.ndarray:
        gates = np.exp(now.gates)[self.owners, None]
        own = self.own_basis @ self._stretches(now) * self._weight(now)
        return np.column_stack([own, self.shared_basis @ now.shared]) * gates

    def slopes(self, now: Parameters, start: Parameters, curve_slopes: np.ndarray, rows: int) -> Parameters:
        """The slopes of the loss, with its penalties."""
        gates, weight, stretches = np.exp(now.gates), self._weight(now), self._stretches(now)
        gated = curve_slopes * gates[self.owners, None]
        own, shared = self.own_back @ gated[:, 0] * weight, self.shared_back @ gated[:, 1:]
        by_gate = np.bincount(self.owners, own * stretches + (shared * now.shared).sum(axis=1))
        gate_costs = _WEIGHT_COST * weight * gates + _GATE_COST * np.maximum(now.gates, 0)
        return Parameters(
            (own * stretches).sum(keepdims=True),
            by_gate + (gate_costs + _LEVEL_COST * self.level_costs) / rows,
            own * np.where(self.ordered, stretches, 1) + _SHAPE_COST * (now.shapes - start.shapes) / rows,
            shared + _SHARED_COST * now.shared / rows,
        )

    def _weight(self, now: Parameters) -> float:
        return _FIRST_WEIGHT / math.sqrt(self.features) * math.exp(now.scale[0])

    def _stretches(self, now: Parameters) -> np.ndarray:
        return np.where(self.ordered, np.exp(now.shapes), now.shapes)


def _chance_fit(levels: np.ndarray, targets: np.ndarray, classifying: bool) -> float:
    """Count a feature's levels past a few, unless a chi-squared test shows that their targets truly differ.

    Each level fits its own few rows by chance, which the loss alone would take for use.
    """
    _, levels, counts = np.unique(levels, return_inverse=True, return_counts=True)
    free = len(counts) - 1
    if classifying:
        _, labels, sizes = np.unique(targets, return_inverse=True, return_counts=True)
        cells, filled = np.unique(levels * len(sizes) + labels, return_counts=True)
        ratios = filled**2 / (counts[cells // len(sizes)] * sizes[cells % len(sizes)])
        statistic, by_chance = len(targets) * (ratios.sum() - 1), free * (len(sizes) - 1)
    else:
        statistic, by_chance = (np.bincount(levels, targets) ** 2 / counts).sum(), free
    deviations = (statistic - by_chance) / math.sqrt(2 * max(by_chance, 1))
    return max(free - _HARMLESS_LEVELS, 0) * float(np.interp(deviations, (2, 5), (1, 0)))


def _bases(knots: Knots) -> tuple[np.ndarray, np.ndarray]:
    """The matrices that turn one feature's parameters into its own curve and its shared curves."""
    if not knots.ordered:
        return np.eye(len(knots.heights)), np.eye(len(knots.heights))
    stairs = np.tri(len(knots.heights))
    shared = _BEND * stairs
    shared[:, 0] = knots.heights
    return stairs * np.diff(knots.heights, prepend=knots.heights[0]), shared


def descend(family: CurveFamily, examples: Examples, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Learn curves, and yield them after each step, so that the caller can stop for Ctrl-C."""
    rows = len(examples.targets)
    start = family.start(examples)
    now = Parameters(*(part.copy() for part in start))
    means, squares = ([np.zeros_like(part) for part in now] for _ in range(2))
    rates = (1, 1, 1, _SHARED_RATE * math.sqrt(16 / max(family.features, 16)))
    loss = _BatchLoss(examples, family.classes > 0, random)
    steps, curves = _step_count(rows), family.curves(now)
    for step in range(1, steps + 1):
        slopes = family.slopes(now, start, loss.slopes(curves), rows)
        pace = _RATE * min(1, 2 * (steps + 1 - step) / steps) * math.sqrt(1 - 0.98**step) / (1 - 0.85**step)
        for part, slope, mean, square, rate in zip(now, slopes, means, squares, rates, strict=True):
            mean += 0.15 * (slope - mean)
            square += 0.02 * (slope**2 - square)
            part -= pace * rate * mean / (np.sqrt(square) + 1e-8)
        curves = family.curves(now)
        yield curves


def _step_count(rows: int) -> int:
    small, large = np.clip(rows // 2, _FEWEST_STEPS, _USUAL_STEPS), min(rows // 50, _MOST_STEPS)
    return int(max(small, large))


class _BatchLoss:
    """The log loss of a batch's soft vote or, for values, the logarithm of its mean squared error."""

    def __init__(self, examples: Examples, classifying: bool, random: np.random.Generator) -> None:
        rows, features = examples.places.shape
        self.examples = examples._replace(
            targets=examples.targets.astype(np.float32),
            masses=np.maximum(examples.masses / examples.masses.mean(), 1e-6).astype(np.float32),
        )
        self.classifying, self.random = classifying, random
        self.neighbours = min(rows, np.clip(_BATCH_CELLS // features, _FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS))
        self.queries = min(rows, _QUERIES)
        self.swaps = min(_SWAPS * math.sqrt(1000 / rows), 0.3) if classifying and features > 1 else 0
        self.squared_error = math.nan

    def slopes(self, curves: np.ndarray) -> np.ndarray:
        """Draw a batch, and give the slope of its loss for each entry of the curves."""
        rows = len(self.examples.targets)
        batch = self.examples.take(self.random.choice(rows, self.neighbours, replace=False))
        queries, features = np.nonzero(self.random.random(batch.places[: self.queries].shape) < self.swaps)
        batch.places[queries, features] = self.examples.places[
            self.random.integers(rows, size=len(queries)), features
        ]
        exact = embed(batch.places, curves)
        points = np.zeros((len(exact), -(-exact.shape[1] // 8) * 8), np.float32)
        points[:, : exact.shape[1]] = exact
        pair_slopes = self._pair_slopes(points, batch)
        pulls = np.zeros((2, *points.shape), np.float32)
        add_pulls(
            points, pair_slopes, float(np.abs(pair_slopes).sum()) / (self.queries * _PAIRS) + 1e-20, pulls
        )
        slopes = np.zeros(curves.shape)
        add_slopes(batch.places, pulls[0] + pulls[1], slopes)
        return slopes / self.queries

    def _pair_slopes(self, points: np.ndarray, batch: Examples) -> np.ndarray:
        count = self.queries
        votes = np.zeros((count, len(points)), np.float32)
        add_distances(np.ascontiguousarray(points.T), votes)
        np.fill_diagonal(votes, 1e9)
        if batch.groups is not None and np.ptp(batch.groups):
            votes[batch.groups[:count, None] == batch.groups] = 1e9
        np.subtract(votes.min(axis=1, keepdims=True), votes, out=votes)
        np.exp(np.maximum(votes, -30, out=votes), out=votes)  # smaller floats are slow
        votes *= batch.masses
        totals, truth = votes.sum(axis=1), batch.targets[:count]
        if self.classifying:
            offers = (truth[:, None] == batch.targets).astype(np.float32)
        else:
            offers = np.broadcast_to(batch.targets, votes.shape)
        answers = np.einsum("qr,qr->q", votes, offers) / totals
        if self.classifying:
            answer_slopes = -1 / (answers + _HOPELESS)
        else:
            error = float(np.average((answers - truth) ** 2, weights=batch.masses[:count]))
            self.squared_error = (
                error if math.isnan(self.squared_error) else 0.9 * self.squared_error + 0.1 * error
            )
            answer_slopes = (answers - truth) / (self.squared_error + 1e-3)
        votes *= answers[:, None] - offers
        votes *= (answer_slopes * batch.masses[:count] / totals)[:, None]
        return votes
