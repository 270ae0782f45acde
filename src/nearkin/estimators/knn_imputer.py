"""`KNNImputer`: fills the missing cells of a numeric matrix from the nearest rows."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from nearkin.estimators._compat import StrOptions
from nearkin.estimators.base import BaseNeighbors
from nearkin.estimators.constraints import COUNT, THREADS
from nearkin.predictors.imputation import impute, missing_marker, output_columns
from nearkin.predictors.params import TrainingData


class KNNImputer(OneToOneFeatureMixin, TransformerMixin, BaseNeighbors):
    """Fills each missing cell with the mean of the nearest training rows that have a value in its column.

    A row that shares no column with any of those gets the column's mean.

    Parameters
    ----------
    missing_values : number or None, default=np.nan
        The value that marks a missing cell. None stands for NaN.
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        A function takes an array of distances, and returns weights of the same shape.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        A function takes two rows and the keyword `missing_values`.
    copy : bool, default=True
        If False, `transform` fills a writable array of floats in place.
    add_indicator : bool, default=False
        Whether to append a column of 0 and 1 for each column that had missing cells in `fit`.
    keep_empty_features : bool, default=False
        Whether a column that had no value in `fit` is kept, as zeros.
    n_jobs : int, optional
        Threads. None means every allowed core.

    Attributes
    ----------
    column_means_, n_missing_ : arrays of shape (n_features,)
        Each training column's mean, and its number of missing cells.

    Examples
    --------
    >>> KNNImputer(n_neighbors=2).fit_transform([[1, 10], [2, np.nan], [3, 20], [9, 90]])[1]
    array([ 2., 15.])
    """

    _kind = "KNNImputer"
    _parameter_constraints: ClassVar = {
        "missing_values": [Real, None],
        "n_neighbors": [COUNT],
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
        "metric": [StrOptions({"nan_euclidean"}), callable],
        "copy": ["boolean"],
        "add_indicator": ["boolean"],
        "keep_empty_features": ["boolean"],
        **THREADS,
    }

    def __init__(
        self,
        *,
        missing_values: float | None = np.nan,
        n_neighbors: int = 5,
        weights: Any = "uniform",
        metric: Any = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the rows X, which may have missing cells. `y` is ignored."""
        return self._fit(TrainingData(X))

    def transform(self, X: Any) -> np.ndarray:
        """Give X with its missing cells filled, as float32 if it came so, and otherwise as float64."""
        return impute(self._fitted(), X)

    @property
    def indicator_(self) -> Any:
        """scikit-learn's fitted `MissingIndicator` for the appended columns. None without `add_indicator`."""
        from sklearn.impute import MissingIndicator

        rows, marker = self._fit_X, missing_marker(self.missing_values)
        indicator = MissingIndicator(missing_values=marker, error_on_new=False)
        return indicator.fit(np.nan_to_num(rows, nan=marker)) if self.add_indicator else None

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` gives. `input_features` may name those that it takes."""
        kept, indicated = output_columns(self._fitted())
        names = super().get_feature_names_out(input_features)
        return np.array([*names[kept], *(f"missingindicator_{name}" for name in names[indicated])], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(np.isnan(missing_marker(self.missing_values)))
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
