"""Numeric arrays and images as input to prototypes.

Each kind of input has the same methods:

- `tuned` chooses the encoding, and `encode` turns checked rows into numbers to compare;
- `typical` summarises several rows as one, and `as_array` gives real rows in that same form;
- `values` and `by_column` give an explanation's values and distance terms.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.images.canvas import TASK_IMAGES, redraw
from nearkin.images.distortion import SIDE
from nearkin.images.intake import Intake
from nearkin.images.regions import means_by_region, sums_by_region
from nearkin.learning.prototypes.condensing import SQUARED
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search import build_index
from nearkin.tables.encoding.scaling import Scaling, learn_scaling

# Two encodings are compared by the classes of each row's _NEIGHBOURS nearest, on at most _COMPARED_ROWS.
_COMPARED_ROWS, _NEIGHBOURS = 3000, 3
_FIRST_IMAGES, _IMAGES_OF_A_CLASS = 150, 10  # a comparison of images starts with fewer
_WILD = 1000  # standard deviations: such a value would swamp the others in float32
_FAR = 8  # standard deviations, beyond which a value counts by its logarithm


class NumberInput(NamedTuple):
    """Rows of finite numbers."""

    scaling: Scaling | None

    def tuned(self, rows: np.ndarray, sample: np.ndarray, labels: np.ndarray, threads: int) -> "NumberInput":
        """Standardise the columns, unless they share a unit in which they do as well or better."""
        scaling, some = _robust_scaling(rows[sample], slice(None)), sample[:_COMPARED_ROWS]
        largest = scaling.spread.max()
        widest = np.subtract(rows.max(axis=0), rows.min(axis=0), dtype=np.float64).max() / largest
        if widest < 2 * _FAR and largest < 2 * scaling.spread.min():  # as good as standardised
            return self
        if widest < _WILD and _compare(NumberInput(scaling), self, rows[some], labels[some], threads)[0] > 1:
            return self
        return NumberInput(_robust_scaling(rows, sample))

    def encode(self, rows: np.ndarray, threads: int) -> np.ndarray:
        if self.scaling is None:
            return rows
        points = self.scaling.apply(rows)
        far = np.abs(points) > _FAR
        points[far] = np.copysign(_FAR + np.log1p(np.abs(points[far]) - _FAR), points[far])
        return points

    def typical(self, rows: np.ndarray) -> np.ndarray:
        middle = (np.mean if self.scaling is None else np.median)(rows.astype(np.float64), axis=0)
        return np.rint(middle).astype(np.uint8) if rows.dtype == np.uint8 else middle

    def as_array(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def values(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def by_column(self, terms: np.ndarray) -> np.ndarray:
        return terms


class ImageInput(NamedTuple):
    """Images, as the intake keeps them."""

    intake: Intake
    straighten: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return (SIDE, SIDE, self.intake.shape[2]) if self.straighten else self.intake.kept_shape

    def tuned(self, images: np.ndarray, sample: np.ndarray, labels: np.ndarray, threads: int) -> "ImageInput":
        """Straighten only for a gain of 2 standard errors, since learned prototypes tolerate some slant.

        A small sample decides, unless its neighbours are little better than chance. Then the sample grows.
        """
        other, chance = self._replace(straighten=True), np.square(np.bincount(labels) / len(labels)).sum()
        count = max(_FIRST_IMAGES, _IMAGES_OF_A_CLASS * (labels.max() + 1))
        while True:
            gain, agreement = _compare(self, other, images[sample[:count]], labels[sample[:count]], 1)
            if gain > 2 or agreement > (1 + chance) / 2 or count >= min(len(sample), _COMPARED_ROWS):
                return other if gain > 2 else self
            count *= 3

    def encode(self, images: np.ndarray, threads: int) -> np.ndarray:
        if not self.straighten:
            return images.reshape(len(images), -1)
        drawn = np.empty((len(images), *self.shape), np.uint8)

        def draw(span: slice) -> None:
            drawn[span] = np.moveaxis(np.rint(redraw(images[span], SIDE, True)), 1, 3)

        run_tasks(draw, spans(len(images), TASK_IMAGES), threads)
        return drawn.reshape(len(images), -1)

    def typical(self, encoded: np.ndarray) -> np.ndarray:
        return np.rint(encoded.mean(axis=0)).astype(np.uint8).reshape(self.shape)

    def as_array(self, images: np.ndarray) -> np.ndarray:
        return images

    def values(self, images: np.ndarray) -> np.ndarray:
        return self.intake.to_values(means_by_region(images.reshape(*images.shape[:3], -1)))

    def by_column(self, terms: np.ndarray) -> np.ndarray:
        return sums_by_region(terms.reshape(-1, *self.shape).sum(axis=3))


def _robust_scaling(rows: np.ndarray, sample: np.ndarray | slice) -> Scaling:
    """Standardise after clipping outliers, which would squeeze the rest of their column together."""
    ordered = np.sort(rows[sample].astype(np.float64), axis=0)
    one_percent = math.ceil((len(ordered) - 1) / 100)
    low, high = ordered[[one_percent, -1 - one_percent]]
    reach = np.where(high > low, high - low, np.inf)
    return learn_scaling(np.clip(rows, low - reach, high + reach), "standard")


def _compare(
    first: Any, second: Any, rows: np.ndarray, labels: np.ndarray, threads: int
) -> tuple[float, float]:
    """Count each row's neighbours of its own class, under two encodings.

    Returns the second's gain over the first in standard errors, and the first's share of such neighbours.
    """
    if len(rows) <= _NEIGHBOURS:
        return 0, 0
    indexes = [build_index(each.encode(rows, threads), SQUARED, threads) for each in (first, second)]
    old, new = ((labels[it.nearest_others(_NEIGHBOURS, threads).rows.T] == labels).sum(0) for it in indexes)
    return float(np.sum(new - old) / max(1, np.linalg.norm(new - old))), old.mean() / _NEIGHBOURS


def require_finite(rows: np.ndarray) -> np.ndarray:
    if not np.isfinite(rows).all():
        raise ValueError("Input X contains NaN or infinity. To allow missing values, fit on a data frame.")
    return rows
