"""Checks and encodes each block on its worker, and summarises it in a few numbers for the client."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearkin.dask.pairing import PairedBlock
from nearkin.metrics import Metric
from nearkin.predictors.params import Kind
from nearkin.predictors.targets import encode_targets
from nearkin.predictors.validation import (
    read_sample_weight,
    read_training_matrix,
    read_y,
    refuse_rounded_integers,
)
from nearkin.search import find_duplicates
from nearkin.search.values import accept_queries
from nearkin.tables.encoding.scaling import learn_scaling


class BlockSummary(NamedTuple):
    """What the client needs of a block to learn the classes and the scaling, and to plan the shards."""

    size: int
    nbytes: int  # once indexed
    checksum: int  # shows whether a recomputed block is the same
    n_weighted: int  # rows whose sample weight is above 0
    total_weight: float
    max_weight: float
    scaling_rows: np.ndarray  # two rows with the block's minimum and maximum, or its mean and variance
    labels: Any  # each distinct label; for regression, one target as an example
    label_weights: Any  # the total sample weight of each distinct label


class TrainingBlock(NamedTuple):
    """Checked training rows, with their targets and sample weights."""

    rows: np.ndarray
    targets: np.ndarray  # (n_outputs, n_rows) values, or (1, n_rows) positions in `summary.labels`
    sample_weights: np.ndarray | None
    summary: BlockSummary  # of the whole block, even after `sliced`

    def sliced(self, start: int, stop: int) -> "TrainingBlock":
        """Copy some rows, so that the whole block can be freed."""
        weights = None if self.sample_weights is None else self.sample_weights[start:stop].copy()
        targets = self.targets[:, start:stop].copy()
        return TrainingBlock(self.rows[start:stop].copy(), targets, weights, self.summary)


def read_rows(kind: Kind, metric: Metric, scaled: bool, block: Any, name: str) -> np.ndarray:
    """Check a block of training rows or queries. An error names the block."""
    if issparse(block):
        raise TypeError(f"nearkin.dask takes dense rows, but {name} is sparse.")
    if not len(block):
        return np.empty(block.shape)
    with _naming_errors(name):
        rows, _ = read_training_matrix(block, kind.name, ensure_all_finite=False)
        if hasattr(block, "columns"):
            refuse_rounded_integers(block, rows, scaled)
        return accept_queries(rows, rows[:0], metric)


def read_training_block(
    kind: Kind, metric: Metric, scale: str, number: int, block: PairedBlock
) -> TrainingBlock:
    """Check, encode and summarise a block that has at least one row."""
    name = f"partition {number} of X"
    rows = read_rows(kind, metric, scale != "none", block.X, name)
    targets, weights, labels, label_weights = np.zeros((1, len(rows))), None, None, None
    if block.y is not None:
        with _naming_errors(name):
            y = read_y(np.asarray(block.y), len(rows), kind.name)
            weights = read_sample_weight(block.sample_weight, len(rows))
        targets, labels, label_weights = _encode_targets(kind, y, weights)
    row_weights = np.ones(len(rows)) if weights is None else weights
    summary = BlockSummary(
        size=len(rows),
        nbytes=(rows.nbytes if scale == "none" else 8 * rows.size)
        + targets.nbytes,  # scaled rows are float64
        checksum=_checksum(rows, targets, row_weights),
        n_weighted=int(np.count_nonzero(row_weights)),
        total_weight=float(row_weights.sum()),
        max_weight=float(row_weights.max()),
        scaling_rows=_scaling_rows(rows, scale, weights),
        labels=labels,
        label_weights=label_weights,
    )
    return TrainingBlock(rows, targets, weights, summary)


@contextmanager
def _naming_errors(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None


def _encode_targets(
    kind: Kind, y: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return a block's `targets`, and its summary's `labels` and `label_weights`."""
    classifying = kind.task == "classification"
    flat = y[:, 0] if y.shape[1:] == (1,) else y  # the client warns of a column vector, once
    encoded = encode_targets(flat, None, classifying).encoded.values
    if not classifying:
        return encoded, y[:1].copy(), None
    # With several outputs, a label is a distinct combination of classes.
    codes = encoded[0].astype(np.intp) if len(encoded) == 1 else find_duplicates(encoded.T, ordered=True)[1]
    example_rows = np.empty(codes.max() + 1, np.intp)
    example_rows[codes] = np.arange(len(codes))
    return codes[None], y[example_rows], np.bincount(codes, weights).astype(np.float64)


def _checksum(*arrays: np.ndarray) -> int:
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum


def _scaling_rows(rows: np.ndarray, scale: str, weights: np.ndarray | None) -> np.ndarray:
    """Two rows that, with half the block's weight each, affect the scaling as the whole block does."""
    if scale == "none" or (weights is not None and not weights.any()):
        return np.zeros((2, rows.shape[1]))
    counted = rows if weights is None else rows[weights > 0]
    low, high = np.fmin.reduce(counted).astype(np.float64), np.fmax.reduce(counted).astype(np.float64)
    if scale == "minmax":
        return np.stack([low, high])
    mean, deviation = learn_scaling(rows, scale, weights)
    return np.where(low < high, [mean - deviation, mean + deviation], low)
