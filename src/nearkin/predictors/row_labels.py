"""The labels by which explanations name rows: the index of a pandas frame."""

from typing import Any

import numpy as np

# A range costs nothing for pandas' default index.
RowLabels = np.ndarray | range


def row_labels_of(X: Any) -> RowLabels | None:
    """The index of a pandas frame, in values that a model file can hold. None for other input."""
    if not type(X).__module__.startswith("pandas") or X.ndim != 2:
        return None
    index = X.index
    if type(index).__name__ == "RangeIndex":
        return range(index.start, index.stop, index.step)
    labels = index.to_numpy(copy=True)
    return labels if labels.dtype.kind != "O" else np.fromiter(map(_storable, labels), object, len(labels))


def _storable(label: Any) -> Any:
    if isinstance(label, tuple):
        return tuple(map(_storable, label))
    label = label.item() if isinstance(label, np.generic) else label
    return label if label is None or type(label) in (str, int, float, bool) else str(label)


def take_labels(labels: RowLabels, rows: np.ndarray) -> np.ndarray:
    """The labels at some positions."""
    return labels.start + labels.step * rows if isinstance(labels, range) else labels[rows]


def join_labels(old: RowLabels | None, n_old: int, new: RowLabels | None, n_new: int) -> RowLabels | None:
    """The labels of some rows and of some more. Rows that came without any are labelled by their position."""
    if old is None and new is None:
        return None
    old = range(n_old) if old is None else old
    new = range(n_old, n_old + n_new) if new is None else new
    if (
        isinstance(old, range)
        and isinstance(new, range)
        and old.step == new.step == 1
        and old.stop == new.start
    ):
        return range(old.start, new.stop)
    parts = [take_labels(labels, np.arange(len(labels))) for labels in (old, new)]
    return np.concatenate(parts, dtype=None if parts[0].dtype.kind == parts[1].dtype.kind else object)
