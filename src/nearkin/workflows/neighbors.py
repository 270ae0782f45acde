"""Lists each row's nearest rows, as one long table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, listed, option
from nearkin.predictors.params import Params
from nearkin.workflows import loading
from nearkin.workflows.estimator_choice import Recipe, distance_options, usable_roles
from nearkin.workflows.fitting import fit_dataset, fit_recipe
from nearkin.workflows.inputs import inputs_for
from nearkin.workflows.model import Model
from nearkin.workflows.notices import notify
from nearkin.workflows.options import Layout, Learning, Roles, grouped

_BATCH_PAIRS = 1 << 20
_EARTH_RADIUS_KM = 6371.0088


def neighbor_tables(data: Any, query: Any = None, **options: Any) -> Iterator[pl.DataFrame]:
    """Give batches of a table with a row for each query and neighbour. `options` are the command's."""
    roles, learning, layout = grouped(options, Roles, Learning, Layout)
    if learning.weights or learning.prototypes:
        raise ValueError(f"neighbors holds no vote. Drop {option('weights')} and {option('prototypes')}.")
    # With a metric or a scale of the user's, `neighbors` measures the values as plain kNN does.
    is_plain = bool(learning.plain or learning.metric or learning.scale)
    roles = usable_roles(roles, replace(learning, plain=is_plain))
    if learning.embed and is_plain:
        raise ValueError(
            f"{option('embed')} has its own distance. Drop {option('plain', True)}, {option('metric')} "
            f"and {option('scale')}."
        )
    rows = loading.announced(loading.read(data, loading.roles_for(data, roles), layout, needs_target=False))
    k = _checked_k(learning.k, rows, query is not None)
    queries = (
        None if query is None else loading.load_queries([query], rows.schema, replace(layout, labels=None))
    )
    return _pairs(_fit_distance(rows, learning), rows, queries, k)


def _fit_distance(data: Dataset, learning: Learning) -> Model:
    """Fit a model for its distance alone. Refuse one under which all rows are equally far apart."""
    is_ordinary = isinstance(data.X, pl.DataFrame) and not any(it.free_text for it in data.schema.features)
    if is_ordinary and len(data) > 1 and not any(map(_sets_rows_apart, data.X)):
        raise _no_usable_column(data)
    model = _choose_distance(data, learning)
    if not np.any(model.predictor.attributes().get("feature_importances_", 1)):
        raise _no_usable_column(data)
    return model


def _choose_distance(data: Dataset, learning: Learning) -> Model:
    is_given = learning.plain or learning.metric or learning.scale or data.schema.sparse
    # A row without a target is listed too, and a learned distance would leave it out.
    if not is_given and data.y is not None and not data.y.has_nulls():
        notify(
            f"The distance is learned, to tell {data.target} apart. {option('plain', True)} measures the "
            "values as they are."
        )
        return fit_dataset(data, replace(learning, k=None), seed=0)
    if not is_given and (learning.embed or not data.schema.image_shape):
        notify(
            f"The distance is euclidean, between standardised columns. {option('plain', True)} leaves them "
            "as they are."
        )
        # An Auto estimator is fitted only to encode text, dates and missing values, so any target will do.
        encoder = Recipe(
            "AutoRegressor",
            Params(
                n_neighbors=1,
                metric="euclidean",
                scale="standard",
                embed=learning.embed,
                device=learning.device,
            ),
        )
        return fit_recipe(encoder, replace(data, y=pl.zeros(len(data), eager=True)))
    options = distance_options(data, learning)
    unit = "in kilometres" if learning.metric == "haversine" else f"with {option('scale', options['scale'])}"
    notify(f"The distance is {options['metric']}, {unit}.")
    return fit_recipe(Recipe("NearestNeighbors", Params(n_neighbors=5, radius=1.0, **options)), data)


def _no_usable_column(data: Dataset) -> ValueError:
    return ValueError(
        f"{data.name}: no column can tell which rows are alike. Each of {listed(data.schema.feature_names)} "
        "is constant, or is text that seldom repeats. Add columns of numbers or categories, or use one that "
        f"was left out with {option('keep')}."
    )


def _sets_rows_apart(values: pl.Series) -> bool:
    distinct = values.n_unique()
    return distinct > 1 and (values.dtype != pl.String or distinct < len(values))


def _checked_k(given: int | None, data: Dataset, has_queries: bool) -> int:
    most = len(data) - (not has_queries)
    if (k := given or max(1, min(5, most))) > most:
        rows = counted(most, "row" if has_queries else "other row")
        raise ValueError(f"k is {k}, but {data.name} has only {rows}. Lower it with {option('k')}.")
    return k


def _pairs(model: Model, data: Dataset, queries: Iterable[Dataset] | None, k: int) -> Iterator[pl.DataFrame]:
    """With no queries, the rows of `data` are the queries, and none is its own neighbour."""
    known = _identity(data, "neighbor_")
    if data.y is not None:
        known = known.with_columns(data.y.alias(f"neighbor_{data.target}"))
    for batch in [data] if queries is None else queries:
        asked = _identity(batch, "query_")
        X = None if queries is None else inputs_for(model.predictor, batch)
        distances, rows = model.predictor.nearest(model.predictor.read(X), k)
        if model.predictor.params.metric == "haversine":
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
