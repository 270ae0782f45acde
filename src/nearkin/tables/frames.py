"""Takes the columns out of any data frame or array, before their kinds are decided."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.search.values import EXACT_INTEGERS


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def has_names(X: Any) -> bool:
    """Whether X is a frame with real column names, and not just the numbers from 0."""
    return is_frame(X) and column_labels(X) != list(range(len(X.columns)))


def column_labels(frame: Any) -> list[Any]:
    return list(frame.column_names if type(frame).__module__ == "pyarrow.lib" else frame.columns)


def untyped_columns(X: Any, wanted: list[str] | None = None) -> tuple[list[str], list[np.ndarray], set[str]]:
    """Give the names, the untyped columns, and the names that are declared as categories."""
    if issparse(X):
        raise TypeError("Sparse input is not supported here: use X.toarray(), or the KNeighbors estimators.")
    if hasattr(type(X), "collect"):
        raise TypeError("X is a lazy frame. Give X.collect().")
    if not is_frame(X):
        array = np.asarray(X.tolist() if np.ma.is_masked(X) else X)  # masked cells become None
        if array.dtype.kind in "SU" and not isinstance(X, np.ndarray):  # lists that mix text and numbers
            array = np.array(X, object)
        if array.ndim != 2 or not array.size or array.dtype.kind == "c":
            from sklearn.utils.validation import check_array  # for its messages

            check_array(array, dtype=None, ensure_all_finite=False)
        array = np.char.decode(array) if array.dtype.kind == "S" else array
        return [f"x{at}" for at in range(array.shape[1])], list(array.T), set()
    import narwhals as nw

    frame = nw.from_native(X, eager_only=True)
    if 0 in frame.shape:
        raise ValueError(f"X needs at least one row and one column, but has the shape {frame.shape}.")
    names, columns, categories = [], [], set()
    named, kept = bool(wanted) or has_names(X), set(wanted or ())
    for at, series in enumerate(frame.iter_columns()):
        name, dtype = str(series.name) if named else f"x{at}", series.dtype
        if kept and name not in kept:
            continue
        names.append(name)
        if dtype == nw.Struct or (dtype == nw.Object and dict in map(type, series.head(100).to_list())):
            raise TypeError(f"Column {name!r} holds records. Give each value its own column.")
        if dtype in (nw.Categorical, nw.Enum):
            categories.add(name)
        if dtype == nw.Datetime and dtype.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        column = np.array(series.to_list(), object) if dtype == nw.Time else series.to_numpy()
        if dtype.is_integer() and column.dtype.kind == "f" and (np.abs(column) >= EXACT_INTEGERS).any():
            column = np.array(series.to_list(), object)
        columns.append(column)
    return names, columns, categories
