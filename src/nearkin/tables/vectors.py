"""Vectors: columns whose cells are lists of numbers, and runs of columns that hold one embedding."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash

from nearkin.runtime.arrays import evenly_spaced

_FEWEST_DIMENSIONS = 64
_SAMPLED_ROWS, _FEWEST_ROWS = 500, 30


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def as_vectors(column: np.ndarray, name: str, width: int | None = None) -> np.ndarray:
    """Stack a column of lists into a (rows, width) array of floats. A missing or empty cell is all NaN.

    Without a `width`, that of the first list holds.
    """
    cells = [_parse_vector(cell) if isinstance(cell, str) else cell for cell in column]
    rows = [row for row, cell in enumerate(cells) if _has_numbers(cell, name, row)]
    width = width or (len(cells[rows[0]]) if rows else 1)
    if (odd := next((row for row in rows if len(cells[row]) != width), None)) is not None:
        raise ValueError(
            f"Column {name!r} holds lists of {width} numbers, but one of {len(cells[odd])} at position "
            f"{odd}. Lists are compared as vectors, so all need one length."
        )
    try:
        known = np.array([cells[row] for row in rows])
        if known.dtype.kind not in "biufO" or known.ndim > 2:
            raise TypeError
        known = known.astype(np.float32 if known.dtype == np.float32 else np.float64).reshape(-1, width)
    except (ValueError, TypeError, OverflowError):
        raise TypeError(
            f"Column {name!r} holds lists of other things than numbers. Give each value its own column, or "
            "join words into one text."
        ) from None
    if (infinite := np.isinf(known).any(axis=1)).any():
        raise ValueError(f"Column {name!r} holds an infinity at position {rows[infinite.argmax()]}.")
    vectors = np.full((len(cells), width), np.nan, known.dtype)
    vectors[rows] = known
    return vectors


def _parse_vector(text: str) -> Any:
    """The numbers in a text such as "[1, 2]", or else the text."""
    try:
        return np.array(text.strip("[] ").replace(",", " ").split(), np.float64)
    except ValueError:
        return text


def _has_numbers(cell: object, name: str, row: int) -> bool:
    if isinstance(cell, list | tuple | np.ndarray):
        return len(cell) > 0
    if cell is None or str(cell) in ("nan", "<NA>"):
        return False
    raise ValueError(f"Column {name!r} should hold lists of numbers, but has {cell!r:.40} at position {row}.")


def vector_keys(vectors: np.ndarray) -> Iterator[bytes]:
    """Yield a hash of each row, which equal rows share."""
    for row in vectors:
        yield xxhash.xxh3_128_digest(np.where(row == row, row.astype(np.float64) + 0.0, np.nan).tobytes())


def find_embeddings(names: list[str], columns: list[np.ndarray], used: list[int]) -> list[list[int]]:
    """Find the sets of columns, named alike up to a number, that together hold one embedding."""
    by_stem = defaultdict(list)
    for at in used:
        if columns[at].dtype.kind == "f" and columns[at].ndim == 1:
            by_stem[names[at].rstrip("0123456789")].append(at)
    sample = evenly_spaced(len(columns[0]), _SAMPLED_ROWS)
    return [
        members
        for members in by_stem.values()
        if len(members) >= _FEWEST_DIMENSIONS
        and _is_embedding(np.column_stack([columns[at][sample] for at in members]).astype(np.float64))
    ]


@np.errstate(all="ignore")
def _is_embedding(rows: np.ndarray) -> bool:
    """An embedding's rows have one length, or its columns have one scale and share their information.

    Separate measurements are better weighed one by one, so standardised or independent columns do not count.
    """
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) < _FEWEST_ROWS or not 0.25 < (rows < 0).mean() < 0.75 or not (rows % 1).any():
        return False
    lengths = np.linalg.norm(rows, axis=1)
    # The lengths of rows of d independent columns vary by 1 / sqrt(2d), which is little where d is large.
    if lengths.std() < min(0.01, 0.2 / rows.shape[1] ** 0.5) * lengths.mean():
        return True
    spreads = rows.std(axis=0)
    low, high = np.quantile(spreads, [0.1, 0.9])
    if not 0 < high < 3 * low or np.abs(np.median(spreads) - 1) + np.abs(rows.mean(axis=0)).mean() < 0.1:
        return False
    varying = rows[:, spreads > 0][:, : 4 * _FEWEST_DIMENSIONS]
    shared = (np.square(np.corrcoef(varying.T)).sum(axis=0) - 1) / (varying.shape[1] - 1)
    return bool(np.median(shared) > 2 / len(rows))  # twice what chance gives
