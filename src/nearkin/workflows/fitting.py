"""`fit`: from data and options to a `Model`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from nearkin.io.dataset import Dataset
from nearkin.io.errors import listed, option
from nearkin.io.names import find_columns
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places
from nearkin.predictors.contents import has_prototypes
from nearkin.predictors.fitting import fit_predictor
from nearkin.predictors.params import KINDS, TrainingData
from nearkin.tables.diagnostics.warnings import WildTargetWarning
from nearkin.workflows import loading, splitting
from nearkin.workflows.estimator_choice import Recipe, choose_estimator, usable_roles
from nearkin.workflows.inputs import inputs_for, training_inputs
from nearkin.workflows.keywords import FitKeywords
from nearkin.workflows.model import Model
from nearkin.workflows.options import Layout, Learning, Roles, Sampling, grouped
from nearkin.workflows.presenting import index_labels
from nearkin.workflows.row_groups import Grouping
from nearkin.workflows.row_ids import ids_to_keep

_SAMPLED_ROWS = 2000  # enough to show how far rows lie from their prototypes


def fit(data: Any, target: str | int | None = None, **options: Unpack[FitKeywords]) -> Model:
    """Learn from all rows of a table or a set of images, as `nearkin fit` does.

    Parameters
    ----------
    data : path, pandas or Polars frame, Dataset or list of dicts
    target : str or int, optional
        The column to predict: a name, or a position from 1. By default it is guessed.
    **options
        The command's options, with `_` for `-`:

        - columns: `task`, `ignore`, `id`, `keep`, `text`, `free_text`, `group`, `time`. `id` may name a
          pandas index;
        - learning: `plain`, `k`, `metric`, `weights`, `scale`, `class_weight`, `threshold`, `scoring`,
          `prototypes`, `embed`, `device`;
        - sampling: `max_train`, `no_shuffle`, `seed`;
        - how a file is written, as for `nearkin.read`.

    Returns
    -------
    Model

    Examples
    --------
    >>> import polars as pl
    >>> flats = pl.DataFrame({"area": [40, 45, 90, 95], "rent": [600.5, 640.5, 1300.0, 1380.0]})
    >>> model = nearkin.fit(flats, target="rent", plain=True, k=2)
    >>> model.explain({"area": 42})[0].prediction.item()
    620.5
    """
    roles, learning, sampling, layout = grouped(
        {**options, "target": target}, Roles, Learning, Sampling, Layout
    )
    roles = usable_roles(roles, learning)
    train = splitting.at_most(loading.load_training(data, roles, layout), sampling.max_train, sampling)
    model = fit_dataset(train, learning, sampling.seed, _named_ids(train, loading.roles_for(data, roles)))
    predictor, labels = model.predictor, index_labels(data, train.places)
    # An index may be private, so it is not kept where the user names the rows by another column.
    if labels is None or has_prototypes(predictor) or set(model.named_ids) & set(map(str, data.columns)):
        return model
    return replace(model, predictor=replace(predictor, targets=predictor.targets._replace(row_labels=labels)))


def _named_ids(train: Dataset, roles: Roles) -> list[str]:
    if roles.id is None or train.schema.image_shape:
        return []
    named = find_columns([it.name for it in train.schema.columns], ReadOptions(id=roles.id).id, "id")
    if others := named - {cells.name for cells in train.ids}:
        raise ValueError(
            f"{train.name} was not read with the id {listed(others)}. Give {option('id')} to nearkin.read."
        )
    return list(named)


def fit_dataset(train: Dataset, learning: Learning, seed: int, named_ids: Sequence[str] = ()) -> Model:
    """Fit the estimator that suits these rows and options."""
    model = fit_recipe(choose_estimator(train, learning, seed), train, named_ids)
    return replace(model, options={**vars(learning), "seed": seed}, notes=train.notes)


def fit_recipe(recipe: Recipe, train: Dataset, named_ids: Sequence[str] = ()) -> Model:
    """Fit a given estimator."""
    kind, file = KINDS[recipe.name], Path(train.name).name
    groups = splitting.group_numbers(train) if kind.task and kind.family in ("matrix", "table") else None
    X, y = training_inputs(kind, recipe.params, train), None if train.y is None else train.y.to_numpy()
    texts = [column.name for column in train.schema.features if column.free_text]
    params = recipe.params._replace(free_text=texts) if texts else recipe.params
    with warnings.catch_warnings():  # loading has named such rows, by their places in the file
        warnings.simplefilter("ignore", WildTargetWarning)
        predictor = fit_predictor(recipe.name, params, TrainingData(X, y, groups=groups))
    if not has_prototypes(predictor):
        named = [column.name for column in train.schema.columns if column.name in named_ids]
        ids, grouping = ids_to_keep(train, named), None if groups is None else Grouping.of(train)
        return Model(predictor, train.schema, train.places, ids, file, named_ids=named, grouping=grouping)
    sample = train.take(np.random.default_rng(0).permutation(len(train))[:_SAMPLED_ROWS])
    # These distances are squared, so this is twice as far as any of the rows lies from a prototype.
    limit = 4 * float(predictor.nearest(predictor.read(inputs_for(predictor, sample)), 1).distances.max())
    limit = limit if len(train) > 2 * predictor.size else np.inf
    return Model(predictor, train.schema, Places.counting("prototype", predictor.size), {}, file, limit)
