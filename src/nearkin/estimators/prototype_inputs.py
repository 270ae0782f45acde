"""The kinds of input that prototypes are learned from.

Each turns checked rows into numbers to compare, sums up several rows in one, and names columns to show.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.images.canvas import redraw
from nearkin.images.distortion import SIDE
from nearkin.images.intake import Intake
from nearkin.images.regions import means_by_region, sums_by_region
from nearkin.learning.condensing import left_out_hits
from nearkin.tables.scaling import Scaling, learn_scaling

_COMPARED_ROWS = 3000
_WILD = 1000  # standard deviations: such a value would swamp the others in float32
_FAR = 8  # standard deviations, beyond which a value counts by its logarithm


class Numbers(NamedTuple):
    """Rows of finite numbers."""

    scaling: Scaling | None

    def tuned(self, rows: np.ndarray, sample: np.ndarray, labels: np.ndarray, threads: int) -> "Numbers":
        """Standardise the columns, unless they do better in the unit that they may share."""
        scaling = _robust_scaling(rows[sample], slice(None))
        widest = np.subtract(rows.max(axis=0), rows.min(axis=0), dtype=np.float64).max()
        if widest < _WILD * scaling.spread.max() and _second_is_better(
            Numbers(scaling), self, rows, sample, labels, threads
        ):
            return self
        return Numbers(_robust_scaling(rows, sample))

    def encode(self, rows: np.ndarray, threads: int) -> np.ndarray:
        if self.scaling is None:
            return rows
        points = self.scaling.apply(rows)
        far = np.abs(points) > _FAR
        points[far] = np.copysign(_FAR + np.log1p(np.abs(points[far]) - _FAR), points[far])
        return points

    def typical(self, rows: np.ndarray) -> np.ndarray:
        middle = rows.mean(axis=0) if self.scaling is None else np.median(rows.astype(np.float64), axis=0)
        return np.rint(middle).astype(np.uint8) if rows.dtype == np.uint8 else middle

    def as_array(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def values(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def by_column(self, terms: np.ndarray) -> np.ndarray:
        return terms


class Pictures(NamedTuple):
    """Images, as the intake keeps them."""

    intake: Intake
    straighten: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return (SIDE, SIDE, self.intake.shape[2]) if self.straighten else self.intake.kept_shape

    def tuned(self, images: np.ndarray, sample: np.ndarray, labels: np.ndarray, threads: int) -> "Pictures":
        other = self._replace(straighten=not self.straighten)
        return other if _second_is_better(self, other, images, sample, labels, threads) else self

    def encode(self, images: np.ndarray, threads: int) -> np.ndarray:
        if self.straighten:
            images = np.moveaxis(np.rint(redraw(images, SIDE, True, threads)).astype(np.uint8), 1, 3)
        return images.reshape(len(images), -1)

    def typical(self, images: np.ndarray) -> np.ndarray:
        return np.rint(self.encode(images, 1).mean(axis=0)).astype(np.uint8).reshape(self.shape)

    def as_array(self, images: np.ndarray) -> np.ndarray:
        return images

    def values(self, images: np.ndarray) -> np.ndarray:
        return self.intake.to_values(means_by_region(images.reshape(*images.shape[:3], -1)))

    def by_column(self, terms: np.ndarray) -> np.ndarray:
        return sums_by_region(terms.reshape(-1, *self.shape).sum(axis=3))


def _robust_scaling(rows: np.ndarray, sample: np.ndarray | slice) -> Scaling:
    """Standardise, but let no stray value squeeze the rest of its column together."""
    studied = rows[sample].astype(np.float64)
    low, high = (
        np.quantile(studied, 0.01, axis=0, method="higher"),
        np.quantile(studied, 0.99, axis=0, method="lower"),
    )
    reach = np.where(high > low, high - low, np.inf)
    return learn_scaling(np.clip(rows, low - reach, high + reach), "standard")


def _second_is_better(
    first: Any, second: Any, rows: np.ndarray, sample: np.ndarray, labels: np.ndarray, threads: int
) -> bool:
    """Whether it gets more left-out rows right, by more than a standard error."""
    rows, labels = rows[sample[:_COMPARED_ROWS]], labels[sample[:_COMPARED_ROWS]]
    hits = [left_out_hits(each.encode(rows, threads), labels, threads) for each in (first, second)]
    return bool(hits[1].sum() - hits[0].sum() > np.sum(hits[0] != hits[1]) ** 0.5)
