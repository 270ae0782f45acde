"""Changes a model's training rows, and what the commands keep of them beside the estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.cli.choosing import spread
from nearkin.cli.models import Model
from nearkin.cli.row_ids import Key, ids_of
from nearkin.cli.row_matching import matches_by_id, rows_to_remove, rows_to_replace
from nearkin.io.dataset import Dataset
from nearkin.io.errors import listed
from nearkin.io.raw import Places
from nearkin.tables.parsing.categories import respellings, usual_spellings


@dataclass(frozen=True)
class Changes:
    added: int = 0
    corrected: int = 0
    removed: int = 0
    not_found: list[str] = field(default_factory=list)  # the places of rows to remove that the model lacks
    new_classes: list[Any] = field(default_factory=list)


def check_updatable(model: Model, path: str) -> None:
    estimator = model.estimator
    if not hasattr(estimator, "retune") or model.fitted.predictor.params.metric == "precomputed":
        raise ValueError(
            f"{path} holds a {type(estimator).__name__}, and only a model that predicts from its training "
            "rows' values can be updated. Fit it anew."
        )


def add_or_correct(model: Model, data: Dataset, key: Key | None) -> Changes:
    """Without a key, every row is new."""
    data = _with_new_spellings(data)
    replaced = rows_to_replace(model, data, key) if key else np.zeros(model.fitted.size, bool)
    known = set(_classes(model))
    _add(model, data)
    _remove(model, np.append(replaced, np.zeros(len(data), bool)))
    _regroup(model)
    corrected, new_classes = int(replaced.sum()), [it for it in _classes(model) if it not in known]
    return Changes(added=len(data) - corrected, corrected=corrected, new_classes=new_classes)


def remove(model: Model, data: Dataset, key: Key) -> Changes:
    gone, found = rows_to_remove(model, data, key)
    if not gone.any():
        how = listed(key.names) if matches_by_id(model, key) else "values"
        raise ValueError(f"no training row has the {how} of a row of {data.name}, so nothing was removed.")
    _remove(model, gone)
    _regroup(model)
    return Changes(removed=int(gone.sum()), not_found=[data.places[row] for row in np.flatnonzero(~found)])


def retune(model: Model) -> None:
    estimator = model.estimator
    if model.options and getattr(estimator, "metric_params", None):  # the spread of the training rows
        estimator.set_params(metric_params=spread(model.fitted.rows, estimator.metric))
    estimator.retune()
    model.far_limit = None


def _classes(model: Model) -> list[Any]:
    return list(getattr(model.estimator, "classes_", []))


def _add(model: Model, data: Dataset) -> None:
    assert data.y is not None
    with _vote_held(model.estimator):
        model.estimator.partial_fit(model.inputs(data), data.y.to_numpy())
    positions, given = data.places.positions, ids_of(data)
    if positions.dtype != object:  # a bare number would point into the first file
        positions = np.array([f"{at} of {Path(data.name).name}" for at in positions.tolist()], object)
    model.places = Places(model.places.unit, np.concatenate([model.places.positions, positions]))
    blank = np.full(len(data), None)
    model.ids = {name: np.concatenate([ids, given.get(name, blank)]) for name, ids in model.ids.items()}
    model.grouping = model.grouping and model.grouping.extended(data)
    model.schema, model.far_limit = data.schema, None


def _remove(model: Model, gone: np.ndarray) -> None:
    if not gone.any():
        return
    with _vote_held(model.estimator):
        model.estimator.remove(gone)
    model.places, model.far_limit = model.places.take(~gone), None
    model.ids = {name: ids[~gone] for name, ids in model.ids.items()}
    model.grouping = model.grouping and model.grouping.take(~gone)


def _regroup(model: Model) -> None:
    if model.grouping:
        predictor = model.fitted.predictor
        model.estimator._hold(
            replace(predictor, targets=predictor.targets.with_groups(model.grouping.numbers()))
        )


@contextmanager
def _vote_held(estimator: Any) -> Iterator[None]:
    """A plain estimator would choose its k and weights anew at each change. Here that waits for --retune."""
    given = estimator.get_params()
    names = ["n_neighbors", "weights", "bandwidth"] if "bandwidth" in given else []
    estimator.set_params(**{name: getattr(estimator, f"{name}_") for name in names})
    yield
    estimator.set_params(**{name: given[name] for name in names})


def _with_new_spellings(data: Dataset) -> Dataset:
    """Give each new category one spelling, as the training file's have."""
    columns = []
    for column in data.schema.columns:
        if column.spellings and column.role in ("feature", "target"):
            cells: Any = data.y if column.role == "target" else data.X[column.name]
            unseen = cells.filter(~cells.is_in(column.spellings))
            column = replace(column, spellings=column.spellings + usual_spellings(set(unseen), unseen))
            cells = cells.replace(respellings(unseen, column.spellings))
            if column.role == "target":
                data = replace(data, y=cells)
            else:
                data = replace(data, X=pl.DataFrame(data.X).with_columns(cells))
        columns.append(column)
    return replace(data, schema=replace(data.schema, columns=columns))
