"""What the estimators that learn their own distance share."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from nearkin.estimators.voting import VotingBase, VotingClassifier
from nearkin.learning.vote import Rule, Weighting
from nearkin.learning.voters import Voters


class LearnedVote(VotingBase):
    """Its fit makes random draws, and settles the vote's rule."""

    def _random(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _keep_rule(self, rule: Rule) -> None:
        self.n_neighbors_, (self.weights_, self.bandwidth_) = rule.k, rule.weighting

    def _rule(self) -> Rule:
        return Rule(self.n_neighbors_, Weighting(self.weights_, self.bandwidth_), self._tie_break())


class LearnedClassifier(VotingClassifier, LearnedVote):
    """For images and prototypes: one output, and no choice of metric."""

    metric = "learned"
    _parameter_constraints: ClassVar = {
        "tie_break": VotingClassifier._parameter_constraints["tie_break"],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }

    def _learn_targets(self, y: np.ndarray, masses: np.ndarray | None) -> Voters:
        if y.ndim == 2 and y.shape[1] > 1:
            raise ValueError(f"y should be a 1d array, with one class a row, but has the shape {y.shape}.")
        return super()._learn_targets(y, masses)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        tags.input_tags.three_d_array, tags.input_tags.sparse = True, False
        return tags
