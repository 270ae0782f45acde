"""`AutoImputer`: fills the missing cells of a raw table."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from nearkin.estimators.base import BaseNeighbors
from nearkin.estimators.constraints import THREADS
from nearkin.predictors.cleaning.imputer import held_out_errors
from nearkin.predictors.cleaning.imputing import impute_table, indicated_columns
from nearkin.predictors.params import TrainingData


class AutoImputer(OneToOneFeatureMixin, TransformerMixin, BaseNeighbors):
    """Fills the missing numbers, categories and dates of a raw table from the nearest training rows.

    Each column gets a learned distance of its own, as the target of an `AutoRegressor` or `AutoClassifier`
    does. A filled cell is a copy of a training cell: the one nearest to the neighbours' vote. Ids, free text,
    vectors and columns without any training value are passed through as they are.

    Parameters
    ----------
    add_indicator : bool, default=False
        Whether to append a column that marks the filled cells, for each column that had gaps in `fit`.
    drop_ids : bool, default=True
        Whether to leave alone the columns that look like ids or row numbers.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads. None means every allowed core.

    Attributes
    ----------
    n_missing_ : array of shape (n_features,)
        Each training column's number of missing cells.
    ignored_columns_ : dict
        The reason for each column that was taken for an id or free text.

    Examples
    --------
    >>> import polars as pl
    >>> pets = pl.DataFrame({"kind": ["cat", "dog", "cat", "dog"], "kg": [4, 30, 4, 30]})
    >>> AutoImputer().fit(pets).transform(pl.DataFrame({"kind": ["dog", None], "kg": [None, 5]})).rows()
    [('dog', 30), ('cat', 5)]
    """

    _kind = "AutoImputer"
    _parameter_constraints: ClassVar = {
        "add_indicator": ["boolean"],
        "drop_ids": ["boolean"],
        "random_state": ["random_state"],
        **THREADS,
    }

    def __init__(
        self,
        *,
        add_indicator: bool = False,
        drop_ids: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column of X from the others. `y` is ignored."""
        return self._fit(TrainingData(X))

    def transform(self, X: Any) -> Any:
        """Give a filled copy of X: a frame in its own library, with its index and types, or else an array."""
        return impute_table(self._fitted(), X)

    def held_out_errors(self) -> dict[str, dict[str, Any]]:
        """Measure each column's error on training rows that a second fit does not see.

        Returns
        -------
        dict
            As `ImputeSummary.errors`.

        Examples
        --------
        >>> rooms = np.arange(60) % 5
        >>> AutoImputer().fit(np.column_stack([rooms, 20 * rooms])).held_out_errors()["x1"]["error"]
        0.0
        """
        predictor = self._fitted()
        encoder: Any = predictor.encoder
        return held_out_errors(encoder.imputer.table, list(encoder.written), encoder.seed, predictor.threads)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` gives. `input_features` may name those that it takes."""
        indicated, names = indicated_columns(self._fitted()), super().get_feature_names_out(input_features)
        return np.array([*names, *(f"missingindicator_{names[at]}" for at in indicated)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
