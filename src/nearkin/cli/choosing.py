"""From options to an estimator. What the user gave stays fixed, and the estimator chooses the rest."""

from typing import Any

import numpy as np

import nearkin
from nearkin.cli.class_options import vote_options
from nearkin.cli.inputs import plain_rows
from nearkin.cli.options import Learning
from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, listed, shown
from nearkin.learning.voting.counting import WEIGHTINGS

_OWN_SCALE = ("haversine", "seuclidean", "mahalanobis")


def estimator_for(train: Dataset, learning: Learning, seed: int) -> Any:
    _check(train, learning)
    if learning.prototypes:
        return _prototypes(train, learning, seed)
    if train.schema.sparse or learning.plain or learning.metric in (*_OWN_SCALE, "nan_euclidean"):
        return _textbook(train, learning)
    options = {"weights": learning.weights, "metric": learning.metric, "scale": learning.scale}
    given: dict[str, Any] = {name: value for name, value in options.items() if value} | vote_options(
        train, learning
    )
    k, classifying = learning.k or "auto", train.task == "classification"
    if not train.schema.image_shape:
        auto = nearkin.AutoClassifier if classifying else nearkin.AutoRegressor
        return auto(k, **given, drop_ids=False, random_state=seed, device=learning.device)
    if classifying and not given and learning.device == "cpu":
        return nearkin.ImageClassifier(k, random_state=seed)
    return _textbook(train, learning)


def _prototypes(train: Dataset, learning: Learning, seed: int) -> Any:
    if train.task != "classification":
        raise ValueError(
            f"--prototypes keeps typical examples of each class, but the task on {shown(train.target)} is "
            "regression. Drop it, or say --task classification."
        )
    if train.schema.sparse:
        raise ValueError(f"--prototypes needs dense rows, but {train.name} is sparse. Drop it.")
    if learning != Learning(prototypes=learning.prototypes):
        raise ValueError(
            "--prototypes learns its own distance and vote. Drop --plain, -k, --metric, --weights, --scale, "
            "--class-weight, --threshold, --scoring and --device."
        )
    return nearkin.PrototypeClassifier(learning.prototypes or "auto", drop_ids=False, random_state=seed)


def _textbook(train: Dataset, learning: Learning) -> Any:
    k, weights = (5, "uniform") if learning.plain else ("auto", "auto")
    options = {"weights": learning.weights or weights, **distance_options(train, learning)}
    options |= vote_options(train, learning)
    if train.task == "classification":
        return nearkin.KNeighborsClassifier(learning.k or k, tie_break="nearest", **options)
    return nearkin.KNeighborsRegressor(learning.k or k, **options)


def distance_options(train: Dataset, learning: Learning) -> dict[str, Any]:
    """For an estimator that does not learn its distance."""
    # Between sparse rows, a Euclidean distance mostly tells how many values each row has.
    metric = learning.metric or ("cosine" if train.schema.sparse and not learning.plain else "euclidean")
    if train.schema.sparse and metric in _OWN_SCALE:
        raise ValueError(f"--metric {metric} needs dense rows, but {train.name} is sparse. Try cosine.")
    params = spread(np.asarray(plain_rows(train, metric)), metric) if metric in _OWN_SCALE[1:] else None
    scale = learning.scale or "none"
    return {"metric": metric, "metric_params": params, "scale": scale, "device": learning.device}


def _check(train: Dataset, learning: Learning) -> None:
    k = learning.k or (5 if learning.plain else 1)
    if k > len(train):
        raise ValueError(
            f"k is {k}, but there are only {counted(len(train), 'training row')}. Lower it with -k."
        )
    if learning.weights not in (*WEIGHTINGS, "auto", None):
        raise ValueError(f"--weights {shown(learning.weights)} is not one of {listed(WEIGHTINGS)}.")
    if learning.metric in _OWN_SCALE and learning.scale not in ("none", None):
        raise ValueError(f"--metric {learning.metric} has its own scale. Drop --scale.")
    if learning.metric in ("precomputed", "pyfunc"):
        raise ValueError(
            f"--metric {learning.metric} is for Python alone. Name a distance, such as euclidean."
        )


def spread(points: np.ndarray, metric: str) -> dict[str, np.ndarray]:
    """Two metrics take the spread of the training rows, which in Python the caller supplies."""
    shifted = np.subtract(points, points[0], dtype=np.float64)  # a constant column is then exactly 0
    return {"V": shifted.var(axis=0) if metric == "seuclidean" else np.cov(shifted, rowvar=False)}
