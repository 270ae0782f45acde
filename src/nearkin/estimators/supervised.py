"""The methods of the classifiers and regressors that keep their training rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import has_fit_parameter

from nearkin.estimators._compat import check_params
from nearkin.estimators.base import BaseNeighbors
from nearkin.predictors import updates
from nearkin.predictors.explaining import explain
from nearkin.predictors.explanation import Explanations
from nearkin.predictors.fitting import fit_predictor
from nearkin.predictors.params import KINDS, TrainingData
from nearkin.runtime.threads import lock_of


class Supervised(BaseNeighbors):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Keep a copy of the training rows and their targets, and choose whatever is left at "auto".

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The estimator's own description says what it may hold.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight w counts like w copies of itself; 0 takes its vote away.
        groups : array-like of shape (n_samples,), optional
            Rows with the same label, such as a patient's or a month's, are left out together in learning,
            tuning and calibration. Give it if new rows will come from new groups.
        """
        return self._fit(TrainingData(X, y, sample_weight, groups))

    def predict(self, X: Any) -> np.ndarray:
        """Predict a target for each row.

        Parameters
        ----------
        X : like the training data, or None
            None predicts each training row from the others.

        Returns
        -------
        array of shape (n_queries,), or (n_queries, n_outputs) for 2-d y
        """
        predictor = self._fitted()
        return predictor.predict(predictor.ask(X))

    def explain(self, X: Any) -> Explanations:
        """Show the training rows behind each prediction.

        Parameters
        ----------
        X : like the training data, or None

        Returns
        -------
        Explanations
            A list with an `Explanation` for each row. It prints as tables, and has `to_frame()`.
        """
        return explain(self._fitted(), X)

    def remove(self, rows: Any) -> Self:
        """Forget some training rows. The later ones move up, as in a fit on those that are left.

        Parameters
        ----------
        rows : int, array-like of ints, or a boolean mask of shape (n_samples_fit,)
            Positions in the training data, as `kneighbors` and `explain` give them.
        """
        return self._update(updates.remove_rows, rows)

    def retune(self) -> Self:
        """Learn everything anew from the rows that the model now holds."""
        return self._update(updates.retune)

    def _add(self, data: TrainingData, classes: Any = None) -> Self:
        check_params(self)
        if data.sample_weight is not None and not has_fit_parameter(self, "sample_weight"):
            raise TypeError(f"{type(self).__name__} takes no sample_weight.")
        with lock_of(self):
            if self.__sklearn_is_fitted__():
                predictor = updates.add_rows(self._fitted(), data)
            else:
                predictor = fit_predictor(self._kind, self._params(), data._replace(is_first_batch=True))
            return self._hold(predictor if classes is None else updates.declare_classes(predictor, classes))


class Classifier(ClassifierMixin, Supervised):
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add training rows after the earlier ones. On an estimator that is not fitted, this is `fit`.

        Parameters
        ----------
        X, y, sample_weight
            See `fit`. A new class may come at any time.
        classes : array-like, optional
            Classes to list in `classes_` before they have rows.
        """
        return self._add(TrainingData(X, y, sample_weight), classes)

    def predict_proba(self, X: Any) -> Any:
        """Give each class's probability: its share of the vote, which `AutoClassifier` calibrates.

        Parameters
        ----------
        X : like the training data, or None

        Returns
        -------
        array of shape (n_queries, n_classes), or a list of those for 2-d y
        """
        predictor = self._fitted()
        return predictor.predict_proba(predictor.ask(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = KINDS[self._kind].family == "matrix"
        return tags


class Regressor(RegressorMixin, Supervised):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add training rows after the earlier ones. On an estimator that is not fitted, this is `fit`.

        Parameters
        ----------
        X, y, sample_weight
            See `fit`.
        """
        return self._add(TrainingData(X, y, sample_weight))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Give conformal prediction intervals, which are wider where the neighbours disagree.

        Parameters
        ----------
        X : like the training data, or None
        coverage : float, default=0.9
            The share of true targets that the intervals hold, among rows like the training rows.

        Returns
        -------
        array of shape (n_queries, 2), or (n_queries, n_outputs, 2) for 2-d y
            The lower and upper bounds.
        """
        predictor = self._fitted()
        _, intervals = predictor.predict_intervals(predictor.ask(X), coverage)
        return intervals if predictor.targets.is_2d else intervals[:, 0]
