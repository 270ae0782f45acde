"""Checks the training blocks where they lie, and sums each up in a few numbers for the client."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier

from nearkin.dask.placement import indexed_bytes
from nearkin.learning.distinct import find_copies
from nearkin.metrics import Metric
from nearkin.search.values import accept_queries
from nearkin.tables.scaling import learn_scaling


class Summary(NamedTuple):
    """Stand-ins from which the local estimators learn what they would from the rows themselves."""

    size: int
    nbytes: int
    voters: int  # the rows whose weight is above 0
    mass: float
    largest_mass: float
    rows: np.ndarray  # two, each with half the mass, that scale as the block does
    targets: Any  # for classification, each distinct label; otherwise one target
    target_masses: Any


class Part(NamedTuple):
    rows: np.ndarray
    targets: np.ndarray  # (outputs, rows): values, or one row of places in the summary's targets
    masses: np.ndarray | None
    summary: Summary | None = None  # only of a whole block that has rows

    def cut(self, start: int, stop: int) -> "Part":
        """A copy, which lets the whole be freed."""
        masses = None if self.masses is None else self.masses[start:stop].copy()
        return Part(self.rows[start:stop].copy(), self.targets[:, start:stop].copy(), masses)


@contextmanager
def _naming(block: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {block}: {error}") from None


def read_rows(blank: Any, block: Any, metric: Metric, name: str) -> np.ndarray:
    """Check a block as the local estimator `blank` would, and say which it was if that fails."""
    if issparse(block):
        raise TypeError(f"nearkin.dask takes dense rows, but {name} is sparse.")
    if not len(block):
        return np.empty(block.shape)
    with _naming(name):
        rows = copy(blank)._training_rows(block)
        return accept_queries(rows, rows[:0], metric)


def read_part(blank: Any, metric: Metric, at: int, block: Any, y: Any = None, weights: Any = None) -> Part:
    name = f"partition {at} of X"
    rows = read_rows(blank, block, metric, name)
    for other, values in [("y", y), ("sample_weight", weights)]:
        if values is not None and len(values) != len(rows):
            raise ValueError(
                f"There are {len(rows)} rows in {name}, but {len(values)} in that of {other}. "
                "Partition both alike, as by taking them from one frame."
            )
    if not len(rows):
        return Part(rows, rows, None)
    masses, targets, stand_ins, stand_in_masses = None, np.zeros((1, len(rows))), None, None
    if y is not None:
        with _naming(name):
            y, masses = blank._checked_targets(rows, np.asarray(y), weights)
        targets, stand_ins, stand_in_masses = _read_targets(copy(blank), y, masses)
    counted = np.ones(len(rows)) if masses is None else masses
    totals = int(np.count_nonzero(counted)), float(counted.sum()), float(counted.max())
    extremes = _scaling_rows(rows, blank.scale, masses) if totals[0] else np.zeros((2, rows.shape[1]))
    nbytes = indexed_bytes(rows, blank.scale) + targets.nbytes
    summary = Summary(len(rows), nbytes, *totals, extremes, stand_ins, stand_in_masses)
    return Part(rows, targets, masses, summary)


def _read_targets(
    model: Any, y: np.ndarray, masses: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    if not is_classifier(model):
        return model._learn_targets(y, None).targets, y[:1].copy(), None
    model.class_weight = None  # it may name classes that this block lacks
    numbers = model._learn_targets(y[:, 0] if y.shape[1:] == (1,) else y, None).targets
    places = numbers[0].astype(np.intp) if len(numbers) == 1 else find_copies(numbers.T)[1]
    examples = np.empty(places.max() + 1, np.intp)
    examples[places] = np.arange(len(places))
    return places[None], y[examples], np.bincount(places, masses).astype(np.float64)


def _scaling_rows(rows: np.ndarray, scale: str, masses: np.ndarray | None) -> np.ndarray:
    if scale == "none":
        return np.zeros((2, rows.shape[1]))
    counted = rows if masses is None else rows[masses > 0]
    low, high = np.fmin.reduce(counted).astype(np.float64), np.fmax.reduce(counted).astype(np.float64)
    if scale == "minmax":
        return np.stack([low, high])
    mean, spread = learn_scaling(rows, scale, masses)
    return np.where(low < high, [mean - spread, mean + spread], low)
