"""Each row's nearest rows, as one long table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

import nearkin
from nearkin.cli import console, models
from nearkin.cli.choosing import distance_options
from nearkin.cli.options import Learning
from nearkin.cli.presenting import number
from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, listed

_BATCH_PAIRS = 1 << 20
_EARTH_RADIUS_KM = 6371.0088


def measure(data: Dataset, learning: Learning) -> models.Model:
    """Settle the distance, and say which it is. One by which all rows lie equally far apart is refused."""
    if isinstance(data.X, pl.DataFrame) and len(data) > 1 and not any(map(_sets_rows_apart, data.X)):
        raise _no_usable_column(data)
    model = _fitted(data, learning)
    if not np.any(getattr(model.estimator, "feature_importances_", 1)):
        raise _no_usable_column(data)
    return model


def _fitted(data: Dataset, learning: Learning) -> models.Model:
    is_given = learning.plain or learning.metric or learning.scale or data.schema.sparse
    # A row without a target is listed too, and a learned distance would leave it out.
    if not is_given and data.y is not None and not data.y.has_nulls():
        console.notice(
            f"The distance is learned, to tell {data.target} apart. --plain measures the values as they are."
        )
        return models.fit(data, replace(learning, k=None), seed=0)
    if not is_given and not data.schema.image_shape:
        console.notice(
            "The distance is euclidean, between standardised columns. --plain leaves them as they are."
        )
        # It is fitted only for its way with text, dates and gaps, so any target will do.
        encoder = nearkin.AutoRegressor(
            1, weights="uniform", metric="euclidean", scale="standard", drop_ids=False, device=learning.device
        )
        return models.fit_as_given(encoder, replace(data, y=pl.zeros(len(data), eager=True)))
    options = distance_options(data, learning)
    unit = "in kilometres" if learning.metric == "haversine" else f"with --scale {options['scale']}"
    console.notice(f"The distance is {options['metric']}, {unit}.")
    return models.fit_as_given(nearkin.NearestNeighbors(**options), data)


def _no_usable_column(data: Dataset) -> ValueError:
    return ValueError(
        f"{data.name}: no column can tell which rows are alike. Each of {listed(data.schema.feature_names)} "
        "is constant, or is text that seldom repeats. Add columns of numbers or categories, or use one that "
        "was left out with --keep."
    )


def _sets_rows_apart(values: pl.Series) -> bool:
    distinct = values.n_unique()
    return distinct > 1 and (values.dtype != pl.String or distinct < len(values))


def count(given: int | None, data: Dataset, has_queries: bool) -> int:
    most = len(data) - (not has_queries)
    if (k := given or max(1, min(5, most))) > most:
        rows = counted(most, "row" if has_queries else "other row")
        raise ValueError(f"k is {k}, but {data.name} has only {rows}. Lower it with -k.")
    return k


def pairs(
    model: models.Model, data: Dataset, queries: Iterable[Dataset] | None, k: int
) -> Iterator[pl.DataFrame]:
    """With no queries, the rows of `data` are the queries, and none is its own neighbour."""
    known = _identity(data, "neighbor_")
    if data.y is not None:
        known = known.with_columns(data.y.alias(f"neighbor_{data.target}"))
    for batch in [data] if queries is None else queries:
        asked = _identity(batch, "query_")
        distances, rows = model.fitted.nearest(None if queries is None else model.inputs(batch), k)
        if model.fitted.predictor.params.metric == "haversine":
            distances = distances * _EARTH_RADIUS_KM
        for start in range(0, rows.size, _BATCH_PAIRS):
            at = np.arange(start, min(rows.size, start + _BATCH_PAIRS))
            at = at[rows.flat[at] >= 0]  # an image has no neighbours beyond its short list
            found = pl.DataFrame({"rank": at % k + 1, "distance": distances.flat[at]})
            yield asked[at // k].hstack(found).hstack(known[rows.flat[at]])


def _identity(data: Dataset, prefix: str) -> pl.DataFrame:
    positions = data.places.positions
    place = pl.Series(positions.tolist() if positions.dtype == object else positions)
    ids = {prefix + cells.name: cells for cells in data.ids}
    return pl.DataFrame({prefix + data.places.unit: place, **ids})


def show_pairs(table: pl.DataFrame) -> None:
    right = [at for at, dtype in enumerate(table.dtypes) if dtype.is_numeric()]
    console.table(table.columns, (list(map(number, row)) for row in table.iter_rows()), right)
