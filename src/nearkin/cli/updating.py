"""Changes a model's training rows, and what the commands keep of them beside the estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import polars as pl

from nearkin.cli import console, loading
from nearkin.cli import row_matching as matching
from nearkin.cli.choosing import spread
from nearkin.cli.models import Model, ids_of
from nearkin.cli.options import Layout
from nearkin.io.cells.categories import respellings, usual_spellings
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, counted, listed
from nearkin.io.matching import UNUSED_COLUMNS
from nearkin.io.raw import Places
from nearkin.io.schema import Column


def check_updatable(model: Model, path: str) -> None:
    estimator = model.estimator
    if not hasattr(estimator, "retune") or estimator.metric == "precomputed":
        raise ValueError(
            f"{path} holds a {type(estimator).__name__}, and only a model that predicts from its training "
            "rows' values can be updated. Fit it anew."
        )


def add_or_correct(
    model: Model, path: str, layout: Layout, named_ids: list[str] | None, all_new: bool
) -> dict[str, int]:
    images = model.schema.image_shape and model.schema.task == "classification"
    data = _read_images(model, path, layout) if images else loading.load_test(path, model.schema, layout)
    stale, names = np.zeros(model.fitted.size, bool), matching.key_columns(model, named_ids)
    if names and not all_new:
        held, asked = matching.id_keys(model, data, names)
        matching.refuse_doubtful_corrections(model, data, held, asked)
        stale = matching.among(held, asked)
        if stale.any() and not named_ids and matching.only_counts_rows(model, data, asked):
            raise ValueError(
                f"{data.name}: {listed(names)} may only count this file's rows, yet {stale.sum():,} training "
                f"rows have the same ids. Say --id {names[0]} to replace those, or --add to keep them."
            )
    elif not all_new and matching.by_value(model, data, with_targets=True)[1].all():
        raise ValueError(
            f"the model already holds each of the {counted(len(data), 'row')} of {data.name}, and has no "
            "ids to tell them apart. --add takes them once more."
        )
    _add(model, data)
    _remove(model, np.append(stale, np.zeros(len(data), bool)))
    return {"added": len(data) - int(stale.sum()), "corrected": int(stale.sum())}


def _read_images(model: Model, path: str, layout: Layout) -> Dataset:
    """Images of a single class are a usual addition. The reader cannot tell their folder from any other."""
    data = loading.read(path, layout, schema=model.schema)
    loading.tell_notes(data.name, data.notes)
    if data.layout.get("format") != "images" or data.layout["labels"] == "folder names":
        if data.y is None:
            raise DataError(f"{data.name}: the labels are missing. Name their file with --labels.")
        return data.labelled()
    classes = pl.Series(model.estimator.classes_.tolist())
    folders = pl.Series([PurePosixPath(name).parent.name or None for name in data.places.positions])
    folders = folders.cast(classes.dtype, strict=False)
    by_name = set() if data.y is None else set(data.y)
    if not folders.has_nulls() and (folders[0] in classes or by_name <= {folders[0]}):
        return replace(data, y=folders)
    if len(by_name) < 2 and by_name.isdisjoint(classes):  # such as "IMG", from IMG_0001.png
        raise DataError(
            f"{data.name}: the images' class is unclear. Put them in a folder inside it that has the class's "
            "name. If the class is new and their names hold a _, start those with it too, as in 7_1.png."
        )
    return data.labelled()


def remove_listed(model: Model, path: str, layout: Layout, named_ids: list[str] | None) -> dict[str, int]:
    if names := matching.key_columns(model, named_ids):
        data = _read_ids(model, path, layout, names)
        held, asked = matching.id_keys(model, data, names)
        gone, found = matching.among(held, asked), matching.among(asked, held)
    else:
        data = loading.read(path, layout, schema=model.schema)
        gone, found = matching.by_value(model, data, with_targets=not data.schema.image_shape)
    loading.tell_notes(data.name, data.notes)
    unknown = np.flatnonzero(~found)
    how = f"the {listed(names)}" if names else "the values"
    if not gone.any():
        raise ValueError(f"no training row has {how} of a row of {data.name}, so nothing was removed.")
    if len(unknown):
        console.notice(
            f"No training row has {how} of {counted(len(unknown), 'row')} of {data.name}, the first at "
            f"{data.places[unknown[0]]}."
        )
    _remove(model, gone)
    return {"removed": int(gone.sum()), "not_found": len(unknown)}


def _read_ids(model: Model, path: str, layout: Layout, names: list[str]) -> Dataset:
    """The file has the ids alone, or names its columns, or is laid out as the training file was."""
    try:
        data = loading.read(path, layout, schema=matching.ids_alone(model.schema, names))
        return replace(data, notes=[note for note in data.notes if not note.startswith(UNUSED_COLUMNS)])
    except DataError:
        if path == "-":  # it can be read only once
            raise
        return loading.read(path, layout, schema=model.schema)


def retune(model: Model) -> None:
    estimator = model.estimator
    if model.options and getattr(estimator, "metric_params", None):  # the spread of the training rows
        estimator.set_params(metric_params=spread(model.fitted.rows, estimator.metric))
    estimator.retune()
    model.far_limit = None


def _add(model: Model, data: Dataset) -> None:
    data = _with_new_spellings(data)
    assert data.y is not None
    known = set(getattr(model.estimator, "classes_", []))
    with _vote_held(model.estimator):
        model.estimator.partial_fit(model.inputs(data), data.y.to_numpy())
    if new := [label for label in getattr(model.estimator, "classes_", []) if label not in known]:
        console.notice(f"New among the classes: {listed(new)}.")
    positions, given = data.places.positions, ids_of(data)
    if positions.dtype != object:  # a bare number would point into the first file
        positions = np.array([f"{at} of {Path(data.name).name}" for at in positions.tolist()], object)
    model.places = Places(model.places.unit, np.concatenate([model.places.positions, positions]))
    blank = np.full(len(data), None)
    model.ids = {name: np.concatenate([ids, given.get(name, blank)]) for name, ids in model.ids.items()}
    model.schema, model.far_limit = data.schema, None


def _remove(model: Model, gone: np.ndarray) -> None:
    if not gone.any():
        return
    with _vote_held(model.estimator):
        model.estimator.remove(gone)
    model.places, model.far_limit = model.places.take(~gone), None
    model.ids = {name: ids[~gone] for name, ids in model.ids.items()}
    columns = [_without_lost_spellings(column, model) for column in model.schema.columns]
    model.schema = replace(model.schema, columns=columns)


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


def _without_lost_spellings(column: Column, model: Model) -> Column:
    if not column.spellings:
        return column
    table = model.fitted.table
    if column.role == "target":
        present = set(model.estimator.classes_.tolist())
    else:
        assert table  # only such a model takes text
        present = set(table.columns[table.names.index(column.name)].tolist())
    return replace(column, spellings=[name for name in column.spellings if name in present])
