"""What a user asks for: the kind of model, and its parameters."""

from typing import Any, Literal, NamedTuple

import numpy as np

Task = Literal["classification", "regression"]


class Kind(NamedTuple):
    """One of the public estimators."""

    name: str
    family: Literal[
        "matrix",
        "table",
        "similarity",
        "images",
        "prototypes",
        "density",
        "outliers",
        "imputer",
        "table imputer",
    ]
    task: Task | None
    params: tuple[str, ...]  # the fields of `Params` that it takes

    @property
    def by_radius(self) -> bool:
        """Whether all rows inside a radius vote, and not the k nearest."""
        return "radius" in self.params


_METRIC = ("metric", "metric_params", "n_jobs")
_SEARCH = (*_METRIC, "p", "scale", "device", "algorithm", "leaf_size")
_VOTE = ("n_neighbors", "weights", "scoring")
_CLASSES = ("tie_break", "class_weight", "threshold")
_RADIUS = (*_SEARCH, "radius", "weights")
_AUTO = (*_METRIC, *_VOTE, "scale", "device", "drop_ids", "free_text", "embed", "random_state")
_LEARNED = ("tie_break", "random_state", "n_jobs")
_KERNEL = ("bandwidth", "kernel", "rtol", "atol", "algorithm", "leaf_size", "breadth_first")
_OUTLIERS = ("n_neighbors", "contamination", "novelty")
_IMPUTER = ("missing_values", "copy", "add_indicator", "keep_empty_features")

KINDS = {
    kind.name: kind
    for kind in (
        Kind("NearestNeighbors", "matrix", None, (*_SEARCH, "n_neighbors", "radius")),
        Kind("KNeighborsTransformer", "matrix", None, (*_SEARCH, "n_neighbors", "mode")),
        Kind("RadiusNeighborsTransformer", "matrix", None, (*_SEARCH, "radius", "mode")),
        Kind("KNeighborsClassifier", "matrix", "classification", (*_SEARCH, *_VOTE, "bandwidth", *_CLASSES)),
        Kind("KNeighborsRegressor", "matrix", "regression", (*_SEARCH, *_VOTE, "bandwidth")),
        Kind(
            "RadiusNeighborsClassifier", "matrix", "classification", (*_RADIUS, "tie_break", "outlier_label")
        ),
        Kind("RadiusNeighborsRegressor", "matrix", "regression", _RADIUS),
        Kind("AutoClassifier", "table", "classification", (*_AUTO, *_CLASSES)),
        Kind("AutoRegressor", "table", "regression", _AUTO),
        Kind(
            "AutoNeighbors",
            "similarity",
            None,
            ("n_neighbors", "column_weights", "free_text", "drop_ids", "n_jobs", "device"),
        ),
        Kind("ImageClassifier", "images", "classification", (*_LEARNED, "n_neighbors", "straighten")),
        Kind(
            "PrototypeClassifier",
            "prototypes",
            "classification",
            (*_LEARNED, "n_prototypes", "method", "drop_ids"),
        ),
        Kind("KernelDensity", "density", None, (*_METRIC, *_KERNEL)),
        Kind("KNeighborsDensity", "density", None, (*_METRIC, "n_neighbors")),
        Kind("LocalOutlierFactor", "outliers", None, (*_METRIC, *_OUTLIERS, "p", "algorithm", "leaf_size")),
        Kind("KNNImputer", "imputer", None, (*_IMPUTER, "n_neighbors", "weights", "metric", "n_jobs")),
        Kind("AutoImputer", "table imputer", None, ("add_indicator", "drop_ids", "random_state", "n_jobs")),
    )
}


class Params(NamedTuple):
    """The parameters of all estimators, under their public names. The estimators document them.

    A parameter that an estimator lacks keeps the default given here, which has no effect.
    """

    # The distance
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    scale: str = "none"
    column_weights: dict[Any, float] | None = None
    # The vote
    n_neighbors: Any = None
    radius: Any = None
    weights: Any = "uniform"
    bandwidth: Any = None
    scoring: Any = None
    tie_break: str = "lowest"
    class_weight: Any = None
    threshold: Any = None
    outlier_label: Any = None
    # Learning
    drop_ids: bool = False
    free_text: Any = None
    embed: str | None = None
    straighten: bool | str = "auto"
    n_prototypes: Any = "auto"
    method: str = "learned"
    random_state: Any = 0
    # Graphs and densities
    mode: str = "distance"
    kernel: str = "gaussian"
    rtol: float = 0
    # Outliers and imputation
    contamination: Any = "auto"
    novelty: bool = False
    missing_values: float | None = np.nan
    copy: bool = True
    add_indicator: bool = False
    keep_empty_features: bool = False
    # Where it runs
    n_jobs: int | None = None
    device: str = "cpu"
    # Accepted for scikit-learn's sake
    algorithm: str = "auto"
    leaf_size: int = 30
    atol: float = 0
    breadth_first: bool = True

    @property
    def given_k(self) -> int | None:
        """`n_neighbors`, or None where it is to be chosen."""
        return None if self.n_neighbors == "auto" else self.n_neighbors

    def generator(self) -> np.random.Generator:
        """Random numbers from `random_state`: a seed, a RandomState, or None for NumPy's global one."""
        source: Any = np.random if self.random_state is None else self.random_state
        source = source if hasattr(source, "randint") else np.random.RandomState(source)
        return np.random.default_rng(source.randint(2**31))


class TrainingData(NamedTuple):
    """The arguments of `fit`, as the user gave them."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    groups: Any = None
    is_first_batch: bool = False  # if so, classes that `class_weight` names may be yet to come
