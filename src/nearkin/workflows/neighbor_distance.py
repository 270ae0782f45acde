"""Chooses the distance by which `neighbors` lists rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import listed, option
from nearkin.predictors.params import Params
from nearkin.predictors.predictor import Predictor
from nearkin.tables.diagnostics.ids import identifier_reason
from nearkin.workflows.estimator_choice import Recipe, distance_options
from nearkin.workflows.fitting import fit_dataset, fit_recipe
from nearkin.workflows.notices import notify
from nearkin.workflows.options import Learning
from nearkin.workflows.similarity import fit_distance, unit_of, varied_texts, weights_keyword


def fit_neighbor_distance(
    data: Dataset, learning: Learning, weights: dict[str, float], is_chosen: bool, may_learn: bool
) -> Predictor:
    """Refuse a distance under which all rows are equally far apart, unless the user chose the columns."""
    is_ordinary = isinstance(data.X, pl.DataFrame) and not any(it.free_text for it in data.schema.features)
    if is_ordinary and not is_chosen and len(data) > 1 and not any(map(_sets_rows_apart, data.X)):
        raise _no_usable_column(data)
    predictor = _choose(data, learning, weights, may_learn)
    if not np.any(predictor.attributes().get("feature_importances_", 1)):
        raise _no_usable_column(data)
    return predictor


def _choose(data: Dataset, learning: Learning, weights: dict[str, float], may_learn: bool) -> Predictor:
    is_given = learning.plain or learning.metric or learning.scale or data.schema.sparse
    if weights and (is_given or learning.embed):
        raise ValueError(
            f"{option(weights_keyword())} weighs the automatic distance. Drop {option('plain', True)}, "
            f"{option('metric')}, {option('scale')} and {option('embed')}."
        )
    # A row without a target is listed too, and a learned distance would leave it out.
    if not is_given and may_learn and data.y is not None and not data.y.has_nulls():
        notify(
            f"The distance is learned, to tell {data.target} apart. {option('plain', True)} measures the "
            "values as they are."
        )
        return fit_dataset(data, replace(learning, k=None), seed=0).predictor
    if learning.embed:
        notify("The distance is euclidean, between embeddings and standardised columns.")
        # An Auto estimator is fitted only for its encoder, so any target will do.
        params = Params(
            n_neighbors=1, metric="euclidean", scale="standard", embed=learning.embed, device=learning.device
        )
        return fit_recipe(
            Recipe("AutoRegressor", params), replace(data, y=pl.zeros(len(data), eager=True))
        ).predictor
    if not is_given and isinstance(data.X, pl.DataFrame):
        texts = [it.name for it in data.schema.features if it.free_text]
        predictor = fit_distance(data.X, texts + varied_texts(data.X), weights, learning.device)
        unit = unit_of(predictor)
        notify(f"The distance is in {unit}." if unit else f"The distance compares {listed(data.X.columns)}.")
        return predictor
    options = distance_options(data, learning)
    unit = "in kilometres" if learning.metric == "haversine" else f"with {option('scale', options['scale'])}"
    notify(f"The distance is {options['metric']}, {unit}.")
    return fit_recipe(
        Recipe("NearestNeighbors", Params(n_neighbors=5, radius=1.0, **options)), data
    ).predictor


def _no_usable_column(data: Dataset) -> ValueError:
    return ValueError(
        f"{data.name}: no column can tell which rows are alike. Each of {listed(data.schema.feature_names)} "
        "is constant, or is text that seldom repeats. Add columns of numbers or categories, or name those to "
        f"compare with {option('on')}."
    )


def _sets_rows_apart(values: pl.Series) -> bool:
    return values.n_unique() > 1 and not (values.dtype == pl.String and identifier_reason(values))
