"""Chooses the estimator and its parameters. What the user gave stays fixed, and the fit tunes the rest."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, listed, option, option_given, shown
from nearkin.learning.voting.counting import WEIGHTINGS
from nearkin.predictors.params import Params
from nearkin.workflows.class_options import vote_options
from nearkin.workflows.inputs import plain_rows
from nearkin.workflows.options import Learning, Roles

_OWN_SCALE = ("haversine", "seuclidean", "mahalanobis")  # metrics that scale the columns themselves


class Recipe(NamedTuple):
    """An estimator that is yet to be fitted."""

    name: str
    params: Params


def choose_estimator(train: Dataset, learning: Learning, seed: int) -> Recipe:
    """Choose an Auto or image estimator, unless the options or the data need plain kNN or prototypes."""
    _check(train, learning)
    if learning.embed and (_needs_numbers(learning) or train.schema.sparse):
        raise ValueError(
            f"{option('embed')} is for free text and photographs, under a distance that is learned. It does "
            f"not go with {option('plain', True)}, {option('prototypes')} or sparse data."
        )
    if learning.prototypes:
        return _prototypes(train, learning, seed)
    if train.schema.sparse or _needs_numbers(learning):
        return _plain(train, learning)
    options = {"weights": learning.weights, "metric": learning.metric, "scale": learning.scale}
    given: dict[str, Any] = {name: value for name, value in options.items() if value}
    given |= vote_options(train, learning)
    params = Params(n_neighbors=learning.k or "auto", random_state=seed, device=learning.device)
    if learning.embed or not train.schema.image_shape:
        given["embed"] = learning.embed
        return _for_task(
            "Auto", train, params._replace(weights="auto", metric="auto", scale="auto")._replace(**given)
        )
    if train.task != "classification" or given or learning.device != "cpu":
        return _plain(train, learning)
    from nearkin.images.index import MOST_VOTERS

    if (learning.k or 1) > MOST_VOTERS:
        raise ValueError(
            f"at most {MOST_VOTERS} images can vote. Lower {option('k')}, or say {option('plain', True)}."
        )
    return _for_task("Image", train, params)


def _needs_numbers(learning: Learning) -> bool:
    return bool(learning.plain or learning.prototypes or learning.metric in (*_OWN_SCALE, "nan_euclidean"))


def usable_roles(roles: Roles, learning: Learning) -> Roles:
    """Only the Auto estimators can use free text. For the others it stays an id."""
    if not _needs_numbers(learning):
        return roles
    if roles.free_text:
        raise ValueError(f"{option('free_text')} does not go with plain kNN or {option('prototypes')}.")
    return replace(roles, free_text=False)


def _for_task(family: str, train: Dataset, params: Params) -> Recipe:
    if train.task == "classification":
        return Recipe(f"{family}Classifier", params._replace(tie_break="nearest"))
    return Recipe(f"{family}Regressor", params)


def _prototypes(train: Dataset, learning: Learning, seed: int) -> Recipe:
    if train.task != "classification":
        raise ValueError(
            f"{option('prototypes')} keeps typical examples of each class, but the task on "
            f"{shown(train.target)} is regression. Drop it, or say {option('task', 'classification')}."
        )
    if train.schema.sparse:
        raise ValueError(f"{option('prototypes')} needs dense rows, but {train.name} is sparse. Drop it.")
    if learning != Learning(prototypes=learning.prototypes):
        raise ValueError(
            f"{option('prototypes')} learns its own distance and vote. Drop {option('plain', True)}, "
            f"{option('k')}, {option('metric')}, {option('weights')}, {option('scale')}, "
            f"{option('class_weight')}, {option('threshold')}, {option('scoring')} and {option('device')}."
        )
    return _for_task("Prototype", train, Params(n_prototypes=learning.prototypes, random_state=seed))


def _plain(train: Dataset, learning: Learning) -> Recipe:
    k, weights = (5, "uniform") if learning.plain else ("auto", "auto")
    options = {"weights": learning.weights or weights, **distance_options(train, learning)}
    options |= vote_options(train, learning)
    return _for_task("KNeighbors", train, Params(n_neighbors=learning.k or k, **options))


def distance_options(train: Dataset, learning: Learning) -> dict[str, Any]:
    """The parameters of the distance, for an estimator that does not learn it."""
    # Between sparse rows, a Euclidean distance mostly tells how many values each row has.
    metric = learning.metric or ("cosine" if train.schema.sparse and not learning.plain else "euclidean")
    if train.schema.sparse and metric in _OWN_SCALE:
        raise ValueError(
            f"{option('metric', metric)} needs dense rows, but {train.name} is sparse. Try cosine."
        )
    params = (
        variance_params(np.asarray(plain_rows(train, metric)), metric) if metric in _OWN_SCALE[1:] else None
    )
    scale = learning.scale or "none"
    return {"metric": metric, "metric_params": params, "scale": scale, "device": learning.device}


def _check(train: Dataset, learning: Learning) -> None:
    k = learning.k or (5 if learning.plain else 1)
    if k > len(train):
        raise ValueError(
            f"k is {k}, but there are only {counted(len(train), 'training row')}. Lower it with "
            f"{option('k')}."
        )
    if learning.weights not in (*WEIGHTINGS, "auto", None):
        raise ValueError(f"{option_given('weights', learning.weights)} is not one of {listed(WEIGHTINGS)}.")
    if learning.metric in _OWN_SCALE and learning.scale not in ("none", None):
        raise ValueError(f"{option('metric', learning.metric)} has its own scale. Drop {option('scale')}.")
    if learning.metric in ("precomputed", "pyfunc"):
        raise ValueError(
            f"{option('metric', learning.metric)} is for the estimators alone. Name a distance, such as "
            "euclidean."
        )


def variance_params(points: np.ndarray, metric: str) -> dict[str, np.ndarray]:
    """The `metric_params` of seuclidean or mahalanobis: the variances or covariance of the training rows."""
    shifted = np.subtract(points, points[0], dtype=np.float64)  # a constant column is then exactly 0
    return {"V": shifted.var(axis=0) if metric == "seuclidean" else np.cov(shifted, rowvar=False)}
