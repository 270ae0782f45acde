"""Classification and regression by the rows inside a radius."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from nearkin.estimators.base import RADIUS, NeighborsBase, RadiusNeighborsBase
from nearkin.estimators.upkeep import UpdatableClassifier, UpdatableRegressor
from nearkin.estimators.voting import VotingBase, VotingClassifier
from nearkin.learning.vote import Rule, Verdict, Weighting
from nearkin.runtime.warn import warn

_RULE_CONSTRAINTS = {"radius": [RADIUS], "weights": [StrOptions({"uniform", "distance"}), callable, None]}


class _RadiusVote(RadiusNeighborsBase, VotingBase):
    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the rows X, dense or sparse, and of y, which may have a column for each output."""
        return self._fit_or_keep(self._learn, X, y)

    def _rule(self) -> Rule:
        radius = self._checked_radius(self.radius)  # it may have been set after the fit
        return Rule(None, Weighting(self.weights or "uniform"), self._tie_break(), radius)


class RadiusNeighborsClassifier(_RadiusVote, UpdatableClassifier):
    """Classifies by a vote of the training rows at most `radius` away.

    Parameters
    ----------
    radius : float, default=1.0
    weights : {"uniform", "distance"} or callable, default="uniform"
    outlier_label : a label, "most_frequent", or a list with a label for each output, optional
        The answer for a query with no row inside the radius. By default such a query is an error.
    tie_break
        See `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, scale, device
        See `NearestNeighbors`.
    """

    _parameter_constraints: ClassVar = {
        **VotingClassifier._parameter_constraints,
        **_RULE_CONSTRAINTS,
        "outlier_label": [Real, str, "array-like", None],
    }

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        outlier_label: Any = None,
        tie_break: str = "lowest",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str = "none",
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _settle_rule(self) -> None:
        labels, class_lists = self.outlier_label, self._class_lists()
        if isinstance(labels, str) and labels == "most_frequent":
            sizes = [np.bincount(numbers) for numbers in self._voters.targets.astype(int)]
            labels = [classes[size.argmax()] for classes, size in zip(class_lists, sizes, strict=True)]
        elif labels is not None:
            labels = [labels] * len(class_lists) if np.isscalar(labels) else labels
            if len(labels) != len(class_lists):
                raise ValueError(f"outlier_label has {len(labels)} labels; y has {len(class_lists)} outputs.")
            for classes, label in zip(class_lists, labels, strict=True):
                if not np.isscalar(label) or np.append(classes, label).dtype != classes.dtype:
                    raise TypeError(f"outlier_label {label!r} is not one label of the type of {classes!r}.")
        self.outlier_label_ = labels

    def _vote(self, X: Any, probabilities: bool = False) -> Verdict:
        verdict = super()._vote(X, probabilities)
        for output, outliers in enumerate(np.isnan(verdict.answers)):
            if not outliers.any():
                continue
            if self.outlier_label_ is None:
                raise ValueError(
                    f"No neighbors found for test samples {np.flatnonzero(outliers)!r}. "
                    "Widen the radius, or give an outlier_label."
                )
            label = self.outlier_label_[output]
            matching = self._class_lists()[output] == label
            if not matching.any():
                message = f"Outlier label {label} is not in training classes: outliers get probability 0."
                warn(message)
            if probabilities:
                verdict.probabilities[output][outliers] = matching
        return verdict

    def _decode(self, answers: np.ndarray) -> np.ndarray:
        outliers = np.isnan(answers)
        labels = super()._decode(np.where(outliers, 0, answers))
        if outliers.any():
            for column, some, label in zip(
                labels.reshape(len(labels), -1).T, outliers, self.outlier_label_, strict=True
            ):
                column[some] = label
        return labels


class RadiusNeighborsRegressor(_RadiusVote, UpdatableRegressor):
    """Predicts the weighted mean target of the training rows at most `radius` away, or NaN if there is none.

    The parameters are those of `RadiusNeighborsClassifier`, less those about classes.
    """

    _parameter_constraints: ClassVar = {**NeighborsBase._parameter_constraints, **_RULE_CONSTRAINTS}

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str = "none",
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _vote(self, X: Any, probabilities: bool = False) -> Verdict:
        verdict = super()._vote(X, probabilities)
        if np.isnan(verdict.answers).any():
            message = "One or more samples have no neighbors within specified radius; predicting NaN."
            warn(message)
        return verdict
