"""The local estimators' input checks and label encoding, applied to one block at a time.

This is the only module of the package that calls their private methods.
"""

import warnings
from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from nearkin.learning.voting.encoded_targets import Voters


class LocalRules:
    """Wraps an unfitted local estimator. It holds no rows, so tasks can carry it to the workers."""

    def __init__(self, estimator: Any) -> None:
        estimator._validate_params()
        self._estimator = estimator
        self.is_classifier: bool = is_classifier(estimator)

    def check_rows(self, X: Any) -> np.ndarray:
        """Return a block as a numeric array."""
        return copy(self._estimator)._training_rows(X)

    def check_targets(self, y: Any, sample_weight: Any = None) -> tuple[np.ndarray, np.ndarray | None]:
        """Return targets and sample weights as arrays, refusing missing targets and negative weights."""
        return self._estimator._checked_targets(np.empty((len(y), 0)), y, sample_weight)

    def encode_block(self, y: np.ndarray) -> np.ndarray:
        """Return targets of shape (n_outputs, n_rows): values, or codes among this block's own classes."""
        estimator = copy(self._estimator)
        estimator.class_weight = None  # it may name classes that this block lacks
        return estimator._learn_targets(y[:, 0] if y.shape[1:] == (1,) else y, None).targets

    def fit_targets(self, labels: np.ndarray, total_weights: np.ndarray | None) -> Voters:
        """Learn the classes and class weights from each block's distinct labels, and encode those labels."""
        with warnings.catch_warnings():  # distinct labels look like a regression target to scikit-learn
            warnings.filterwarnings("ignore", "The number of unique classes")
            return self._estimator._learn_targets(labels, total_weights)

    @property
    def classes(self) -> Any:
        """`classes_` after `fit_targets`, or None for regression."""
        return getattr(self._estimator, "classes_", None)

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """Turn predictions of shape (n_outputs, n_queries) into the form that y had."""
        return self._estimator._decode(encoded)
