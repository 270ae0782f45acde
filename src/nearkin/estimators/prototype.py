"""Classification by a few typical examples of each class."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from nearkin.estimators._compat import StrOptions
from nearkin.estimators.base import BaseNeighbors
from nearkin.estimators.constraints import COUNT, THREADS, TIE_BREAK
from nearkin.predictors.explaining import explain
from nearkin.predictors.explanation import Explanations
from nearkin.predictors.params import TrainingData


class PrototypeClassifier(ClassifierMixin, BaseNeighbors):
    """Keeps a few prototypes of each class in place of the training rows, and classifies by their vote.

    It takes arrays of numbers on any scale, raw tables, and images as `ImageClassifier` does.

    Parameters
    ----------
    n_prototypes : int or "auto", default="auto"
        For all classes together. "auto" is the square root of the number of rows, or 5 a class if that is
        more. Fewer are kept where the distinct rows are fewer.
    method : {"learned", "condensed", "edited"}, default="learned"
        "learned" places prototypes where they classify best. "condensed" keeps as many real rows as the
        nearest one needs to classify every training row right (Hart). "edited" first drops the rows that
        their neighbours outvote (Wilson), which suits noisy labels.
    drop_ids : bool, default=True
        Whether to ignore the columns of a table that only name its rows.
    tie_break : {"nearest", "lowest"}, default="nearest"
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads for searches. By default, all cores.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    prototypes_ : array of shape (n_prototypes, n_features), or uint8 images
        In the data's own units. A learned prototype is shown by the rows that it stands for: their
        median or commonest values or, for pixels and other columns of one unit, their mean.
    prototype_labels_ : array of shape (n_prototypes,)
    prototype_counts_ : array of shape (n_prototypes,)
        How many training rows of its class have it nearest. Each class's commonest prototype comes first.
    prototype_rows_ : array of shape (n_prototypes,), or None
        For real rows, their positions in the training data.
    ignored_columns_ : dict
        The reason for each column that was taken for an id.

    Examples
    --------
    >>> model = PrototypeClassifier(2).fit([[0], [1], [2], [10], [12]], ["a", "a", "a", "b", "b"])
    >>> model.prototypes_.ravel(), model.predict([[9]])
    (array([ 1., 11.]), array(['b'], dtype='<U1'))
    """

    _kind = "PrototypeClassifier"
    _parameter_constraints: ClassVar = {
        **THREADS,
        **TIE_BREAK,
        "n_prototypes": [COUNT, StrOptions({"auto"})],
        "drop_ids": ["boolean"],
        "method": [StrOptions({"learned", "condensed", "edited"})],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_prototypes: int | str = "auto",
        *,
        method: str = "learned",
        drop_ids: bool = True,
        tie_break: str = "nearest",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any) -> Self:
        """Find the prototypes. The training rows are not kept.

        Parameters
        ----------
        X : array of numbers, data frame, or images
        y : array-like of shape (n_samples,)
        """
        return self._fit(TrainingData(X, y))

    def predict(self, X: Any) -> np.ndarray:
        """Predict a class for each row of X."""
        predictor = self._fitted()
        return predictor.predict(predictor.ask(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each class's share of the vote on each row of X, in shape (n_queries, n_classes)."""
        predictor = self._fitted()
        return predictor.predict_proba(predictor.ask(X))

    def explain(self, X: Any) -> Explanations:
        """Show the prototypes behind the prediction for each row of X.

        An explanation's `rows` are positions in `prototypes_`, and its distances are squared. For images the
        columns are nine regions, and the values their mean brightness.
        """
        return explain(self._fitted(), X)
