"""Stand-in estimators, which show a scikit-learn scorer answers that are known already."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from nearkin.learning.tuning.scoring import Judge


class _KnownAnswers(BaseEstimator):
    def __init__(
        self, judge: Judge, answers: np.ndarray, probabilities: Callable[[], list[np.ndarray]]
    ) -> None:
        self.judge, self.answers, self.probabilities = judge, answers, probabilities
        self.classes_ = judge.classes

    def predict(self, X: Any) -> np.ndarray:
        return self.judge.decode(self.answers)


class KnownValues(RegressorMixin, _KnownAnswers):
    pass


class KnownClasses(ClassifierMixin, _KnownAnswers):
    def predict_proba(self, X: Any) -> Any:
        chances = self.probabilities()
        return chances if len(chances) > 1 else chances[0]
