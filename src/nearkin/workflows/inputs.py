"""Converts a `Dataset` to the input that a predictor takes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import listed, option, shown
from nearkin.predictors.params import Kind, Params
from nearkin.predictors.predictor import Predictor
from nearkin.runtime.warn import warn

_BATCH_PROBABILITIES = 4_000_000


def in_batches(predictor: Predictor, data: Dataset) -> Iterator[Dataset]:
    """Split rows into batches whose class probabilities fit in memory, however many the classes."""
    classes = predictor.targets.classes
    step = max(1, _BATCH_PROBABILITIES // (len(classes[0]) if classes else 1))
    for start in range(0, len(data), step):
        yield data if len(data) <= step else data.take(np.arange(start, min(len(data), start + step)))


def _takes_raw_data(kind: Kind) -> bool:
    return kind.family not in ("matrix", "density")


def unanswerable(predictor: Predictor, data: Dataset) -> np.ndarray:
    """Mark the rows that have no value at all, unless the predictor handles missing values."""
    if _takes_raw_data(predictor.kind) or not isinstance(data.X, pl.DataFrame):
        return np.zeros(len(data), bool)
    return _without_values(data.X)


def _without_values(frame: pl.DataFrame) -> np.ndarray:
    if not all(column.has_nulls() for column in frame):
        return np.zeros(frame.height, bool)
    return frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()


def training_inputs(kind: Kind, params: Params, data: Dataset) -> Any:
    """The X to fit on. Text is declared as categories, so that one that looks like a number stays one."""
    rows = _features(kind, params, data)
    return rows.cast({pl.String: pl.Categorical}) if isinstance(rows, pl.DataFrame) else rows


def inputs_for(predictor: Predictor, data: Dataset) -> Any:
    """The X to query or update a fitted predictor with."""
    rows, names = _features(predictor.kind, predictor.params, data), predictor.encoder.columns.names
    if not isinstance(rows, pl.DataFrame):
        return rows
    if names is None:
        return rows if _takes_raw_data(predictor.kind) else rows.to_numpy()
    # An estimator that was fitted in Python may have column names that the reader would tidy.
    return (
        rows if set(names) == set(rows.columns) else rows.rename(dict(zip(rows.columns, names, strict=True)))
    )


def _features(kind: Kind, params: Params, data: Dataset) -> Any:
    if not isinstance(data.X, pl.DataFrame | np.ndarray):
        return data.X  # a sparse matrix
    if not _takes_raw_data(kind):
        return plain_rows(data, params.metric)
    return data.X if data.pictures is None or params.embed else list(data.pictures)


@contextmanager
def naming_images(data: Dataset) -> Iterator[None]:
    """Make errors name an image by its file. A predictor knows only its position in the batch."""
    try:
        yield
    except ValueError as error:
        if not (found := re.match(r"Image (\d+)(?: \(counted from 0\))?", str(error))):
            raise
        cause = str(error)[found.end() :]
        raise ValueError(f"{data.name}: {data.places[int(found[1])]}{cause}") from None


def plain_rows(data: Dataset, metric: str) -> pl.DataFrame | np.ndarray:
    """Give dense rows as numbers for plain kNN, or say which cell or column prevents that."""
    if isinstance(data.X, np.ndarray):
        if data.pictures is not None:
            warn(
                "Images of another size are only resized. To find the character in a scan, fit without "
                f"{option('plain', True)}, {option('metric')}, {option('weights')} and {option('scale')}.",
            )
        return data.X.reshape(len(data), -1)
    assert isinstance(data.X, pl.DataFrame)
    if others := [column.name for column in data.schema.features if column.kind in ("text", "date")]:
        raise ValueError(
            f"{data.name}: plain kNN measures numbers, but {listed(others)} "
            f"{'holds' if len(others) == 1 else 'hold'} text or dates. Leave such columns out with "
            f"{option('ignore')}."
        )
    data = replace(data, X=_with_vectors_spread(data.X))
    assert isinstance(data.X, pl.DataFrame)
    if (empty := _without_values(data.X)).any():
        raise ValueError(
            f"{data.name}: {data.places[empty.argmax()]}: the row has no value in {listed(data.X.columns)}, "
            "so plain kNN has no distance for it. Fill it in, or remove it."
        )
    incomplete = next((column for column in data.X if column.has_nulls()), None)
    if incomplete is not None and metric != "nan_euclidean":
        raise ValueError(
            f"{data.name}: {data.places[incomplete.is_null().arg_true()[0]]}: column "
            f"{shown(incomplete.name)} has no value, and plain kNN needs one in each cell. Fill it in, "
            f"leave the column out with {option('ignore')}, or use {option('metric', 'nan_euclidean')}."
        )
    if metric == "haversine":
        return _radians(data, data.X)
    return data.X.cast({pl.Boolean: pl.UInt8})


def _with_vectors_spread(frame: pl.DataFrame) -> pl.DataFrame:
    """Give each number of a vector its own column."""
    for name, dtype in frame.schema.items():
        if isinstance(dtype, pl.Array):
            parts = pl.col(name).arr.to_struct([f"{name}[{at}]" for at in range(dtype.size)])
            frame = frame.with_columns(parts).unnest(name)
    return frame


def _radians(data: Dataset, frame: pl.DataFrame) -> pl.DataFrame:
    if frame.width != 2:
        raise ValueError(
            f"{option('metric', 'haversine')} takes a latitude and a longitude, but the features are "
            f"{listed(frame.columns)}. Leave the others out with {option('ignore')}."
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
