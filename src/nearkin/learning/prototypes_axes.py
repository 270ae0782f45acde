"""The axes along which prototypes are compared: the data's own columns or, if those are many, fewer."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from nearkin.runtime.threads import one_blas_thread

MOST_OWN_AXES = 320  # more columns are pixels or embeddings, which few axes describe well
_FEWEST_AXES, _MOST_AXES = 64, 160
_KEPT_VARIANCE = 0.88
_EXACT_BITS = 53 - 7  # those of a float, less those of a direction


class Axes(NamedTuple):
    """Maps a row to (row - centre) @ directions * weights. Without directions, each column is an axis."""

    centre: np.ndarray
    directions: np.ndarray | None  # at right angles, but for their rounding to bytes
    weights: np.ndarray

    def apply(self, rows: np.ndarray) -> np.ndarray:
        centred = rows - self.centre
        if self.directions is None:
            return centred * self.weights
        # Rounded so that every sum is exact: BLAS adds in an order that depends on the batch and the threads.
        largest = np.maximum(centred.max(axis=1), -centred.min(axis=1))
        shifts = (_EXACT_BITS - rows.shape[1].bit_length() - np.frexp(largest)[1])[:, None]
        whole = np.rint(np.ldexp(centred, shifts, out=centred), out=centred)
        return np.ldexp(whole @ self.directions, -shifts) * self.weights

    def terms(self, gaps: np.ndarray) -> np.ndarray:
        """Each column's part in the squared lengths of some gaps between points."""
        if self.directions is None:
            return np.square(gaps)
        parts = np.square((gaps * self.weights / self.weights.max()) @ self.directions.T)
        totals = parts.sum(axis=1, keepdims=True)
        return parts * (np.square(gaps).sum(axis=1, keepdims=True) / np.where(totals > 0, totals, 1))


def learn_axes(rows: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> Axes:
    """Take a sample. The points that result have a length of about 1, which float32 can hold."""
    centre = rows.mean(axis=0, dtype=np.float64)
    centred = rows - centre
    unit = np.abs(centred).max() or 1.0
    centred = (centred / unit).astype(np.float32)
    if rows.shape[1] <= MOST_OWN_AXES:
        return Axes(centre, None, np.full(rows.shape[1], 1 / unit))
    # What tells the classes apart need not be what varies most.
    means = [centred[labels == label].mean(axis=0) for label in np.unique(labels)[1:_FEWEST_AXES]]
    with one_blas_thread():  # which gives the same result on any number of cores
        _, lengths, principal = randomized_svd(
            centred, min(_MOST_AXES, *rows.shape), n_iter=2, random_state=random.integers(2**31)
        )
        enough = np.searchsorted(np.cumsum(np.square(lengths)), _KEPT_VARIANCE * np.square(centred).sum())
        directions = np.linalg.qr(np.vstack([principal[: max(enough + 1, _FEWEST_AXES)], *means]).T)[0]
    # Kept as bytes, since as floats they would take more room than the prototypes.
    steps = np.abs(directions).max(axis=0).astype(np.float64) / 127
    return Axes(centre, np.rint(directions / steps).astype(np.int8), steps / unit)
