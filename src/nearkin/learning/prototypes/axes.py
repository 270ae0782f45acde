"""The axes along which prototypes are compared: the data's own columns or, if many, its principal axes."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.threads import one_blas_thread, spans

MOST_OWN_AXES = 320  # more columns are pixels or embeddings, which few axes describe well
_FEWEST_AXES, _MOST_AXES = 64, 160
_ROWS_AN_AXIS = 10  # with fewer rows for each axis, further axes would be mostly noise
_KEPT_VARIANCE = 0.88
_EXACT_BYTES = 2**24 // (255 * 127)  # so many products of a uint8 and an int8 sum exactly in float32
_EXACT_BITS = 53 - 7  # the bits of a float64's mantissa, less those of a direction's int8


class Axes(NamedTuple):
    """Maps a row to (row - centre) @ directions * weights. Without directions, each column is an axis."""

    centre: np.ndarray
    directions: np.ndarray | None  # orthogonal before they were rounded to int8
    weights: np.ndarray

    def apply(self, rows: np.ndarray) -> np.ndarray:
        if self.directions is not None and rows.dtype == np.uint8:  # sums of few bytes are exact in float32
            blocks = spans(rows.shape[1], _EXACT_BYTES)
            sums = np.sum(
                [np.float32(rows[:, block]) @ self.directions[block] for block in blocks], 0, np.float64
            )
            return (sums - np.einsum("c,ca->a", self.centre, self.directions)) * self.weights
        centred = rows - self.centre
        if self.directions is None:
            return centred * self.weights
        # Rounded so that every sum is exact: BLAS adds in an order that depends on the batch and the threads.
        largest = np.maximum(centred.max(axis=1), -centred.min(axis=1))
        shifts = (_EXACT_BITS - rows.shape[1].bit_length() - np.frexp(largest)[1])[:, None]
        whole = np.rint(np.ldexp(centred, shifts, out=centred), out=centred)
        return np.ldexp(whole @ self.directions, -shifts) * self.weights

    def terms(self, differences: np.ndarray) -> np.ndarray:
        """Split the squared lengths of some differences between points among the original columns."""
        if self.directions is None:
            return np.square(differences)
        parts = np.square((differences * self.weights / self.weights.max()) @ self.directions.T)
        totals = parts.sum(axis=1, keepdims=True)
        return parts * (np.square(differences).sum(axis=1, keepdims=True) / np.where(totals > 0, totals, 1))


def learn_axes(rows: np.ndarray, labels: np.ndarray) -> Axes:
    """Learn the axes from a shuffled sample. Points get a length of about 1, which suits float32."""
    centre = rows.mean(axis=0, dtype=np.float64)
    centred = np.subtract(rows, centre, dtype=np.float32 if rows.itemsize == 1 else np.float64)
    unit = float(max(centred.max(), -centred.min())) or 1.0
    directions = np.empty(0)
    if rows.shape[1] > MOST_OWN_AXES:
        with one_blas_thread():  # which gives the same result on any number of cores
            directions = _fewer_axes(np.divide(centred, unit, out=centred).astype("f4", copy=False), labels)
    if not directions.size:
        return Axes(centre, None, np.full(rows.shape[1], 1 / unit))
    # Quantized to int8, since as floats the directions would be larger than the prototypes.
    steps = np.abs(directions).max(axis=0).astype(np.float64) / 127
    return Axes(centre, np.rint(directions / steps).astype(np.int8, order="C"), steps / unit)


def _fewer_axes(centred: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The principal axes, by randomised PCA, and the directions of the class means that they miss."""
    # One step of power iteration, which starts from a few of the rows.
    some = centred[: min(max(len(centred) // _ROWS_AN_AXIS, _FEWEST_AXES), _MOST_AXES)]
    principal, squares = _main_directions(_main_directions(some @ centred.T)[0] @ centred)
    enough = np.searchsorted(np.cumsum(squares), _KEPT_VARIANCE * np.vecdot(centred, centred).sum())
    principal = principal[: max(enough + 1, _FEWEST_AXES)]
    # What tells the classes apart need not be what varies most.
    sums = np.float32(labels == np.unique(labels)[1:_FEWEST_AXES, None]) @ centred
    for _ in range(2):  # Gram-Schmidt, twice, to remove the rounding errors of the first pass
        sums -= sums @ principal.T @ principal
    return np.vstack([principal, _main_directions(sums)[0]]).T


def _main_directions(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis of some vectors, and their sum of squares along each, largest first."""
    wide = vectors.astype(np.float64)
    squares, mixes = np.linalg.eigh(wide @ wide.T)
    kept = np.flatnonzero(squares > 1e-11 * squares.max(initial=0))[::-1]  # the rest is rounding
    return ((mixes[:, kept] / np.sqrt(squares[kept])).T @ wide).astype(np.float32), squares[kept]
