"""From options to an estimator, and from a data set to what that estimator takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

import nearkin
from nearkin.cli.options import Learning
from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, listed, shown


@dataclass(frozen=True)
class Model:
    """A fitted estimator, with the settings in the command line's words."""

    estimator: Any
    settings: dict[str, Any]

    def predict(self, data: Dataset) -> np.ndarray:
        return self.estimator.predict(_points(data, self.settings["metric"]))


def fit(train: Dataset, learning: Learning) -> Model:
    k, metric = learning.k or 5, (learning.metric or "euclidean").lower()
    weights, scale = (learning.weights or "uniform").lower(), learning.scale or "none"
    _check(train, k, metric, weights, scale)
    points = _points(train, metric)
    common = {"weights": weights, "metric": metric, "scale": scale, "device": learning.device}
    spread = _spread(points, metric)
    if train.task == "classification":
        estimator = nearkin.KNeighborsClassifier(k, tie_break="nearest", metric_params=spread, **common)
    else:
        estimator = nearkin.KNeighborsRegressor(k, metric_params=spread, **common)
    assert train.y is not None
    estimator.fit(points, train.y.to_numpy())
    return Model(estimator, {"k": k, **common, "weights": estimator.weights_})


def _check(train: Dataset, k: int, metric: str, weights: str, scale: str) -> None:
    from nearkin.learning.counting import WEIGHTINGS

    if k > len(train):
        raise ValueError(
            f"k is {k}, but there are only {counted(len(train), 'training row')}. Lower it with -k."
        )
    if weights not in (*WEIGHTINGS, "auto"):
        raise ValueError(f"--weights {shown(weights)} is not one of {listed(WEIGHTINGS)}.")
    if metric in ("haversine", "seuclidean", "mahalanobis") and scale != "none":
        raise ValueError(f"--metric {metric} has its own scale. Drop --scale.")
    if metric in ("precomputed", "pyfunc"):
        raise ValueError(f"--metric {metric} is for Python alone. Name a distance, such as euclidean.")


def _spread(points: np.ndarray, metric: str) -> dict[str, np.ndarray] | None:
    """Two metrics take the spread of the training rows, which in Python the caller supplies."""
    if metric not in ("seuclidean", "mahalanobis"):
        return None
    variance = points.var(axis=0, dtype=np.float64)
    variance[variance == 0] = 1
    if metric == "seuclidean":
        return {"V": variance}
    # Constant or repeated columns leave no true inverse. Scaled, a small column is not taken for one.
    scale = np.sqrt(np.outer(variance, variance))
    return {"VI": np.linalg.pinv(np.cov(points, rowvar=False) / scale, rtol=1e-10, hermitian=True) / scale}


def _points(data: Dataset, metric: str) -> np.ndarray:
    if isinstance(data.X, np.ndarray):
        return data.X.reshape(len(data), -1)
    if others := [column.name for column in data.schema.features if column.kind in ("text", "date")]:
        raise ValueError(
            f"{data.name}: plain kNN measures numbers, but {listed(others)} "
            f"{'holds' if len(others) == 1 else 'hold'} text or dates. Leave such columns out with --ignore."
        )
    gaps = next((column for column in data.X if column.has_nulls()), None)
    if gaps is not None and metric != "nan_euclidean":
        raise ValueError(
            f"{data.name}: {data.places[gaps.is_null().arg_true()[0]]}: column {shown(gaps.name)} has "
            "no value, and plain kNN needs one in each cell. Fill it in, leave the column out with --ignore, "
            "or use --metric nan_euclidean."
        )
    if metric == "haversine":
        return _radians(data, data.X)
    return data.X.cast({pl.Boolean: pl.UInt8}).to_numpy(order="c")


def _radians(data: Dataset, frame: pl.DataFrame) -> np.ndarray:
    if frame.width != 2:
        raise ValueError(
            f"--metric haversine takes a latitude and a longitude, but the features are "
            f"{listed(frame.columns)}. Leave the others out with --ignore."
        )
    first, second = (name.lower() for name in frame.columns)
    if ("lat" in second and "lat" not in first) or (first, second) == ("x", "y"):
        frame = frame[:, ::-1]
    for degrees, (meaning, limit) in zip(frame, [("latitude", 90), ("longitude", 360)], strict=True):
        if (outside := degrees.abs() > limit).any():
            row = outside.arg_true()[0]
            raise ValueError(
                f"{data.name}: {data.places[row]}: column {shown(degrees.name)} holds {degrees[row]}, "
                f"which is no {meaning} in degrees. Put the latitude first, or name the columns lat and lon."
            )
    # Longitudes from 0 to 360 are the same places as those from -180 to 180.
    latitude, longitude = frame.cast(pl.Float64).to_numpy().T
    longitude = np.where(np.abs(longitude) > 180, longitude - np.copysign(360, longitude), longitude)
    return np.radians(np.column_stack([latitude, longitude]))
