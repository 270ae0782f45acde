"""How a predictor's neighbours vote: what the fit chose, combined with the parameters into a `VoteRule`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.calibration.intervals import Calibration
from nearkin.learning.calibration.probabilities import TemperatureScaling
from nearkin.learning.tuning.leave_one_out import Choice
from nearkin.learning.tuning.scoring import Scorer
from nearkin.learning.voting.vote import VoteRule, Weighting
from nearkin.predictors.params import Kind, Params
from nearkin.predictors.targets import Targets


class FittedVote(NamedTuple):
    """What the fit chose for the vote. `k` is None where a radius decides, or where nothing votes."""

    k: int | None = None
    weighting: Weighting = Weighting()
    best_score: float | None = None  # on left-out rows, where something was chosen
    cv_results: dict[str, Any] | None = None
    temperature: TemperatureScaling | None = None  # calibrates a classifier's probabilities
    calibration: tuple[VoteRule, Calibration] | None = None  # for a regressor's intervals under that rule
    outlier_labels: Any = None  # each output's answer where a radius holds no row

    @classmethod
    def chosen(cls, choice: Choice) -> "FittedVote":
        return cls(choice.rule.k, choice.rule.weighting, choice.score, choice.results)

    def attributes(self, kind: Kind) -> dict[str, Any]:
        """Its share of the estimator's fitted attributes."""
        if kind.task is None:
            return {}
        if kind.by_radius:
            return {"outlier_label_": self.outlier_labels} if kind.task == "classification" else {}
        chosen = {"best_score_": self.best_score, "cv_results_": self.cv_results}
        given = {
            "n_neighbors_": self.k,
            "weights_": self.weighting.name,
            "bandwidth_": self.weighting.bandwidth,
        }
        return given | {name: value for name, value in chosen.items() if value is not None}


def scorer_for(params: Params, targets: Targets) -> Scorer:
    return Scorer(params.scoring, targets.decode, targets.public_classes)


def plain_vote(params: Params, choose: Callable[[int | None, Weighting | None], Choice]) -> FittedVote:
    """The vote of a plain k-neighbours estimator. `choose` is asked for whichever of the two is None."""
    name = params.weights or "uniform"
    weighting = Weighting(name, params.bandwidth if name == "exponential" else None)
    if params.n_neighbors == "auto" or name == "auto" or weighting == Weighting("exponential"):
        return FittedVote.chosen(choose(params.given_k, None if name == "auto" else weighting))
    return FittedVote(params.n_neighbors, weighting)


def vote_rule(kind: Kind, params: Params, vote: FittedVote) -> VoteRule:
    """The rule to vote by. As in scikit-learn, a plain estimator obeys parameters set after the fit."""
    if kind.family != "matrix":
        return VoteRule(vote.k, vote.weighting, params.tie_break)
    name = params.weights or "uniform"
    if kind.by_radius:
        return VoteRule(None, Weighting(name), params.tie_break, checked_radius(params.radius))
    k = vote.k if params.n_neighbors == "auto" else params.n_neighbors
    if not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"n_neighbors must be a whole number from 1 up, or 'auto'. Got {k!r}.")
    weighting = vote.weighting if name == "auto" else Weighting(name)
    if name == "exponential":
        weighting = Weighting(name, params.bandwidth or vote.weighting.bandwidth)
        if weighting.bandwidth is None:
            raise ValueError("Exponential weights need a bandwidth: give one, or fit again to choose one.")
    return VoteRule(int(k), weighting, params.tie_break)


def checked_radius(radius: Any) -> Any:
    if radius is None or not (np.asarray(radius) >= 0).all():
        raise ValueError(f"The radius must be a number from 0 up, or one for each query. Got {radius}.")
    return radius


def with_feasible_k(vote: FittedVote, params: Params, targets: Targets) -> FittedVote:
    """Keep a learned vote after rows have changed, but lower a chosen k if too few rows are left."""
    k = vote.k or 1
    if params.n_neighbors == "auto":  # intervals leave a row or a group out
        k = max(1, min(k, int(targets.encoded.weight_without_one(targets.groups))))
    targets.encoded.require_enough_weight(k)
    return vote._replace(k=k)


def outlier_labels(option: Any, targets: Targets) -> Any:
    """Give `outlier_label` as a list with a label for each output, or None."""
    if option is None or targets.classes is None:
        return None
    if isinstance(option, str) and option == "most_frequent":
        sizes = [np.bincount(numbers) for numbers in targets.encoded.values.astype(int)]
        return [classes[size.argmax()] for classes, size in zip(targets.classes, sizes, strict=True)]
    labels = [option] * len(targets.classes) if np.isscalar(option) else option
    if len(labels) != len(targets.classes):
        raise ValueError(f"outlier_label has {len(labels)} labels; y has {len(targets.classes)} outputs.")
    for classes, label in zip(targets.classes, labels, strict=True):
        if not np.isscalar(label) or np.append(classes, label).dtype != classes.dtype:
            raise TypeError(f"outlier_label {label!r} is not one label of the type of {classes!r}.")
    return labels


def threshold_classes(threshold: Any, targets: Targets) -> tuple[np.ndarray, float]:
    """Give a mask of the classes that `threshold` favours, and the probability that they must reach."""
    if targets.is_2d:
        raise ValueError("threshold is for one target, but y has several columns.")
    labels = targets.public_classes.tolist()
    if not isinstance(threshold, dict):
        return np.arange(len(labels)) != targets.encoded.commonest, threshold
    favoured = np.array([label in threshold for label in labels])
    if len(threshold) != 1 or not favoured.any() or not 0 < min(threshold.values()) < 1:
        raise ValueError(
            f"threshold must give one of the classes a probability between 0 and 1. Got {threshold}."
        )
    return favoured, min(threshold.values())
