"""Stand-in estimators that return given predictions, since scikit-learn's scorers take an estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from nearkin.learning.tuning.scoring import Scorer


class _KnownAnswers(BaseEstimator):
    def __init__(
        self, scorer: Scorer, answers: np.ndarray, probabilities: Callable[[], list[np.ndarray]]
    ) -> None:
        self.scorer, self.answers, self.probabilities = scorer, answers, probabilities
        self.classes_ = scorer.classes

    def predict(self, X: Any) -> np.ndarray:
        return self.scorer.decode(self.answers)


class KnownRegressor(RegressorMixin, _KnownAnswers):
    pass


class KnownClassifier(ClassifierMixin, _KnownAnswers):
    def predict_proba(self, X: Any) -> Any:
        probabilities = self.probabilities()
        return probabilities if len(probabilities) > 1 else probabilities[0]
