"""What all estimators share: parameters as attributes, and one fitted `Predictor`."""

from collections.abc import Callable
from operator import is_
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import nearkin
from nearkin.estimators._compat import check_params
from nearkin.estimators.constraints import Constraints
from nearkin.predictors.fitting import fit_predictor
from nearkin.predictors.params import KINDS, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.runtime.threads import lock_of


class BaseNeighbors(BaseEstimator):
    """Holds a predictor, and shows its fitted attributes as scikit-learn expects them.

    A change swaps the whole predictor. So a call that fails leaves the estimator as it was, and a query in
    another thread sees either the old rows or the new.
    """

    _kind: ClassVar[str]  # a name in KINDS, which a user's subclass inherits
    _parameter_constraints: ClassVar[Constraints]
    _predictor: Predictor

    def _keep_parameters(self, given: dict[str, Any]) -> None:
        """Store a constructor's `locals()` under their own names."""
        for name in self._parameter_constraints:
            setattr(self, name, given[name])

    def _params(self) -> Params:
        return Params(**{name: getattr(self, name) for name in self._parameter_constraints})

    def _fit(self, data: TrainingData) -> Self:
        check_params(self)
        if isinstance(data.X, BaseEstimator):  # scikit-learn's estimators take a fitted one, or a tree
            data = data._replace(X=data.X._fit_X)
        elif hasattr(data.X, "query_radius"):
            data = data._replace(X=np.asarray(data.X.data))
        with lock_of(self):
            return self._hold(fit_predictor(self._kind, self._params(), data))

    def _update(self, change: Callable[..., Predictor], *arguments: Any) -> Self:
        check_params(self)
        with lock_of(self):
            return self._hold(change(self._fitted(), *arguments))

    def _hold(self, predictor: Predictor) -> Self:
        state, attributes = self.__dict__, predictor.attributes()
        stale = self._predictor.attributes().keys() - attributes.keys() if "_predictor" in state else ()
        params = {name: getattr(predictor.params, name) for name in self._parameter_constraints}
        state.update(params, **attributes, _predictor=predictor)
        for name in stale:
            state.pop(name, None)
        return self

    def _fitted(self) -> Predictor:
        """The predictor, under any parameters that were set after the fit."""
        if "_predictor" not in vars(self):
            check_is_fitted(self)
        if not all(map(is_, self._params(), self._predictor.params)):
            with lock_of(self):
                self._predictor = self._predictor.with_params(self._params())
        return self._predictor

    @property
    def _fit_X(self) -> Any:
        """The training rows, under scikit-learn's name for them."""
        return self._fitted().training_rows

    @property
    def _fit_method(self) -> str:
        """The algorithm that scikit-learn would have used."""
        return getattr(self._fitted().encoder, "algorithm", "brute")

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags, family = super().__sklearn_tags__(), KINDS[self._kind].family
        inputs = tags.input_tags
        if family == "matrix":
            inputs.sparse = tags.target_tags.multi_output = True
            inputs.pairwise = inputs.positive_only = self.metric == "precomputed"
            inputs.allow_nan = self.metric == "nan_euclidean"
        if family in ("table", "similarity", "prototypes"):
            inputs.allow_nan = inputs.string = inputs.categorical = True
        inputs.three_d_array = family in ("images", "prototypes")
        inputs.two_d_array = family != "images"
        return tags


def predictor_of(estimator: Any) -> Predictor:
    """The fitted model inside one of nearkin's estimators. A subclass may differ, so is refused."""
    if not isinstance(estimator, BaseNeighbors) or type(estimator) is not getattr(nearkin, estimator._kind):
        raise ValueError(
            f"the model is a {type(estimator).__name__}, and not one of nearkin's own estimators."
        )
    check_params(estimator)  # set_params checks nothing
    return estimator._fitted()


def estimator_of(predictor: Predictor) -> Any:
    """The public estimator around a fitted model."""
    estimator = getattr(nearkin, predictor.kind.name)()
    check_params(estimator._hold(predictor))
    return estimator
