"""The kinds of input that prototypes are learned from.

Each turns checked rows into numbers to compare, sums up several rows in one, and names columns to show.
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

_COMPARED_ROWS, _FIRST_IMAGES, _IMAGES_OF_A_CLASS, _NEIGHBOURS = 3000, 150, 10, 3
_WILD = 1000  # standard deviations: such a value would swamp the others in float32
_FAR = 8  # standard deviations, beyond which a value counts by its logarithm


class NumberInput(NamedTuple):
    """Rows of finite numbers."""

    scaling: Scaling | None

    def tuned(self, rows: np.ndarray, sample: np.ndarray, labels: np.ndarray, threads: int) -> "NumberInput":
        """Standardise the columns, unless they do better in the unit that they may share."""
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
        """Straighten only for a clear gain: learned prototypes put up with some slant.

        Few images show one, unless their neighbours are little better than chance. Then more are compared.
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
    """Standardise, but let no stray value squeeze the rest of its column together."""
    studied = np.sort(rows[sample].astype(np.float64), axis=0)
    stray = math.ceil((len(studied) - 1) / 100)
    low, high = studied[[stray, -1 - stray]]
    reach = np.where(high > low, high - low, np.inf)
    return learn_scaling(np.clip(rows, low - reach, high + reach), "standard")


def _compare(
    first: Any, second: Any, rows: np.ndarray, labels: np.ndarray, threads: int
) -> tuple[float, float]:
    """The second's gain in neighbours of a row's own class, in standard errors, and the first's share."""
    if len(rows) <= _NEIGHBOURS:
        return 0, 0
    indexes = [build_index(each.encode(rows, threads), SQUARED, threads) for each in (first, second)]
    old, new = ((labels[it.nearest_others(_NEIGHBOURS, threads).rows.T] == labels).sum(0) for it in indexes)
    return float(np.sum(new - old) / max(1, np.linalg.norm(new - old))), old.mean() / _NEIGHBOURS


def require_finite(rows: np.ndarray) -> np.ndarray:
    if not np.isfinite(rows).all():
        raise ValueError("Input X contains NaN or infinity. To allow missing values, fit on a data frame.")
    return rows
