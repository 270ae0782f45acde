"""Checks a user's matrix, targets and sample weights.

Clean input is taken as it is. Anything else goes through scikit-learn, for its conversions and messages.
"""

import functools
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearkin.search import EXACT_INTEGERS, TIE_BAND


class Columns(NamedTuple):
    """The columns of the training data, which later input must match."""

    owner: str  # the estimator's name, for messages
    width: int
    names: np.ndarray | None = None

    @classmethod
    def of_table(cls, owner: str, names: list[str], named: bool) -> "Columns":
        """Unless the input was `named`, the table's names were made up, and are not kept."""
        return cls(owner, len(names), np.array(names, object) if named else None)

    def labels(self, which: np.ndarray | slice) -> list[str]:
        """The names of some columns: x0, x1 and so on, if they have none."""
        if self.names is not None:
            return self.names[which].tolist()
        return [f"x{number}" for number in (range(self.width)[which] if isinstance(which, slice) else which)]


def on_host(values: Any) -> Any:
    """A PyTorch tensor as a NumPy array, and anything else as it is."""
    return values.detach().cpu().numpy() if type(values).__module__ == "torch" else values


def read_training_matrix(X: Any, owner: str, **checks: Any) -> tuple[Any, Columns]:
    """Give X as a 2-d array or sparse matrix, with its columns. `checks` go to `validate_data`."""
    if clean := _clean_matrix(X):
        rows, names = clean
        return rows, Columns(owner, rows.shape[1], None if names is None else np.array(names, object))
    from sklearn.utils.validation import validate_data

    estimator = _estimator_class(owner)()
    rows = validate_data(estimator, X, **checks)
    return rows, Columns(owner, estimator.n_features_in_, getattr(estimator, "feature_names_in_", None))


def read_matrix(X: Any, columns: Columns, **checks: Any) -> Any:
    """Give X as a 2-d array or sparse matrix, which must have the training data's `columns`."""
    if clean := _clean_matrix(X):
        rows, names = clean
        if rows.shape[1] == columns.width and names == (
            None if columns.names is None else list(columns.names)
        ):
            return rows
    from sklearn.utils.validation import validate_data

    estimator = _estimator_class(columns.owner)()
    estimator.n_features_in_ = columns.width
    if columns.names is not None:
        estimator.feature_names_in_ = columns.names
    return validate_data(estimator, X, reset=False, **checks)


@functools.cache
def _estimator_class(name: str) -> type:
    """`validate_data` keeps the columns on an estimator, and names its class in messages."""
    from sklearn.base import BaseEstimator

    return type(name, (BaseEstimator,), {})


def _clean_matrix(X: Any) -> tuple[Any, list[str] | None] | None:
    """The numbers and column names of input that needs no conversion, or None."""
    kind, names = type(X), None
    if kind.__module__ == "torch":  # the GPU index reads a tensor where it lies
        return (X, None) if X.ndim == 2 and X.is_cuda else None
    if kind.__name__ == "DataFrame" and kind.__module__.partition(".")[0] in ("pandas", "polars"):
        names = list(X.columns)
        if set(map(type, names)) != {str} or len(set(names)) < len(names) or hasattr(X, "sparse"):
            return None
        X = X.to_numpy()
    elif kind is not np.ndarray and kind is not np.memmap:
        return None
    return (X, names) if X.ndim == 2 and X.dtype.kind in "fiub" and X.size else None


def refuse_rounded_integers(frame: Any, rows: np.ndarray, scaled: bool) -> None:
    """A frame that mixes integers and floats becomes floats, before the index can see the integers' size."""
    if issparse(rows) or rows.dtype.kind != "f" or float(max(rows.max(), -rows.min())) < EXACT_INTEGERS:
        return
    from narwhals import from_native

    table = from_native(frame)
    for (name, dtype), column in zip(table.schema.items(), rows.T, strict=True):
        if not dtype.is_integer() or not (largest := np.abs(column).max()) >= EXACT_INTEGERS:
            continue
        # Once scaled, rounding is harmless beside a much wider spread.
        if not scaled or (
            np.ptp(column) * TIE_BAND < np.spacing(largest) and table.get_column(name).n_unique() > 1
        ):
            raise ValueError(
                f"Column {name!r} has integers outside the range -2**53 to 2**53, in which distances are "
                "exact. Subtract an offset from it, or scale it."
            )


def read_y(y: Any, n_rows: int, owner: str) -> np.ndarray:
    """Give the targets as an array of one or two axes, with no missing value."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    y = on_host(y)
    array = np.asarray(y)  # unlike check_array, this keeps the type of pandas' nullable labels
    if array.dtype.kind == "O" or (isinstance(y, list | tuple) and array.dtype.kind == "U"):
        _refuse_missing(np.asarray(y, object))  # NumPy would spell NaN among texts as the class "nan"
    if array.ndim != 1 or not array.size or not _is_clean(array):
        from sklearn.utils.validation import check_array

        array = check_array(y, ensure_2d=False, dtype=None, input_name="y", estimator=owner)
    if len(array) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: [{n_rows}, {len(array)}]")
    return array


def _refuse_missing(y: np.ndarray) -> None:
    values = y.ravel().tolist()
    if y.ndim == 0 or set(map(type, values)) == {str}:
        return
    for position, value in enumerate(values):
        if value is None or type(value).__name__ == "NAType" or (isinstance(value, Real) and value != value):
            raise ValueError(
                f"Input y contains NaN or a missing value, at row {position * len(y) // y.size}. Drop such "
                "rows, or use AutoClassifier or AutoRegressor."
            )


def _is_clean(y: np.ndarray) -> bool:
    if y.dtype.kind == "O":
        return isinstance(y[0], str)
    return y.dtype.kind in "iubSU" or (y.dtype.kind == "f" and bool(np.isfinite(y).all()))


def read_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Give a finite, non-negative float64 weight for each row. One number stands for all rows."""
    if sample_weight is None:
        return None
    from sklearn.utils.validation import check_array

    given = np.full(n_rows, sample_weight) if isinstance(sample_weight, Real) else on_host(sample_weight)
    weights = check_array(
        given, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}: one weight a row.")
    return weights


def require_some_weight(sample_weights: np.ndarray | None) -> None:
    if sample_weights is not None and not sample_weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
