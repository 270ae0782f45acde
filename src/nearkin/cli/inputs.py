"""From a data set to what an estimator takes."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import listed, shown
from nearkin.predictors.params import KINDS

_BATCH_PROBABILITIES = 4_000_000


def in_batches(estimator: Any, data: Dataset) -> Iterator[Dataset]:
    """Few enough rows at a time for their probabilities to fit in memory, however many the classes."""
    step = max(1, _BATCH_PROBABILITIES // len(getattr(estimator, "classes_", [0])))
    for start in range(0, len(data), step):
        yield data if len(data) <= step else data.take(np.arange(start, min(len(data), start + step)))


def _takes_raw_data(estimator: Any) -> bool:
    return KINDS[estimator._kind].family != "matrix" and not estimator._kind.endswith("Density")


def unanswerable(estimator: Any, data: Dataset) -> np.ndarray:
    """Mark the rows that have no value at all, unless the estimator has a way with those."""
    if _takes_raw_data(estimator) or not isinstance(data.X, pl.DataFrame):
        return np.zeros(len(data), bool)
    return _without_values(data.X)


def _without_values(frame: pl.DataFrame) -> np.ndarray:
    if not all(column.has_nulls() for column in frame):
        return np.zeros(frame.height, bool)
    return frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()


def inputs(estimator: Any, data: Dataset) -> Any:
    takes_raw_data = _takes_raw_data(estimator)
    rows: Any
    if not isinstance(data.X, pl.DataFrame | np.ndarray):
        return data.X  # a sparse matrix
    if not takes_raw_data:
        rows = plain_rows(data, estimator.metric)
    elif isinstance(data.X, np.ndarray):
        rows = data.X if data.pictures is None else list(data.pictures)
    else:
        # So declared, a category that looks like a number stays a category.
        rows = data.X if hasattr(estimator, "n_features_in_") else data.X.cast({pl.String: pl.Categorical})
    if not isinstance(rows, pl.DataFrame) or not hasattr(estimator, "n_features_in_"):
        return rows
    if not hasattr(estimator, "feature_names_in_"):
        return rows if takes_raw_data else rows.to_numpy()
    # In Python, a column may have got a name that the reader would tidy.
    names = list(estimator.feature_names_in_)
    renamed = dict(zip(rows.columns, names, strict=True))
    return rows if set(names) == set(rows.columns) else rows.rename(renamed)


@contextmanager
def naming_images(data: Dataset) -> Iterator[None]:
    """An estimator knows an image only by its position in the batch."""
    try:
        yield
    except ValueError as error:
        if not (found := re.match(r"Image (\d+)(?: \(counted from 0\))?", str(error))):
            raise
        cause = str(error)[found.end() :]
        raise ValueError(f"{data.name}: {data.places[int(found[1])]}{cause}") from None


def plain_rows(data: Dataset, metric: str) -> pl.DataFrame | np.ndarray:
    if isinstance(data.X, np.ndarray):
        if data.pictures is not None:
            warnings.warn(
                "Images of another size are only resized. To find the character in a scan, fit without "
                "--plain, --metric, --weights and --scale.",
                stacklevel=1,
            )
        return data.X.reshape(len(data), -1)
    assert isinstance(data.X, pl.DataFrame)
    if others := [column.name for column in data.schema.features if column.kind in ("text", "date")]:
        raise ValueError(
            f"{data.name}: plain kNN measures numbers, but {listed(others)} "
            f"{'holds' if len(others) == 1 else 'hold'} text or dates. Leave such columns out with --ignore."
        )
    if (empty := _without_values(data.X)).any():
        raise ValueError(
            f"{data.name}: {data.places[empty.argmax()]}: the row has no value in {listed(data.X.columns)}, "
            "so plain kNN has no distance for it. Fill it in, or remove it."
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
    return data.X.cast({pl.Boolean: pl.UInt8})


def _radians(data: Dataset, frame: pl.DataFrame) -> pl.DataFrame:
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
    return pl.DataFrame(dict(zip(frame.columns, np.radians([latitude, longitude]), strict=True)))
