"""Explains a `Model`'s predictions, in the units and row names of the training data."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, option
from nearkin.predictors import explaining
from nearkin.predictors.contents import stored_images
from nearkin.predictors.explanation import Explanation, Explanations
from nearkin.predictors.row_labels import take_labels
from nearkin.workflows import loading
from nearkin.workflows.inputs import inputs_for, naming_images
from nearkin.workflows.options import Layout
from nearkin.workflows.presenting import index_labels

if TYPE_CHECKING:
    from nearkin.workflows.model import Model


def explain(model: "Model", data: Any, layout: Layout) -> Explanations:
    """See `Model.explain`."""
    found = Explanations()
    for batch in loading.load_queries([data], model.schema, layout):
        labels = index_labels(data, batch.places)
        for at, each in enumerate(explain_dataset(model, batch)):
            label, library = (len(found), "polars") if labels is None else (labels[at], "pandas")
            found.append(replace(each, query_label=label, library=library))
    return found


def explain_dataset(model: "Model", data: Dataset) -> Explanations:
    with naming_images(data):
        explanations = explaining.explain(model.predictor, inputs_for(model.predictor, data))
    for each in explanations:
        each.row_labels = row_names(model, each.rows)
        if model.predictor.params.metric == "haversine":
            each.query, each.values = np.degrees(each.query).round(10), np.degrees(each.values).round(10)
        if model.schema.sparse:
            each.columns = model.schema.names_for(each.columns)
    return explanations


def row_names(model: "Model", rows: np.ndarray) -> np.ndarray:
    """Name stored rows by their pandas index, or else their id, or else their place, such as "line 12"."""
    if (labels := model.predictor.targets.row_labels) is not None:
        return take_labels(labels, rows)
    if len(model.ids) == 1:
        return next(iter(model.ids.values()))[rows]
    return np.array([model.places[row] for row in rows], object)


def pick_row(batches: Iterable[Dataset], row: int | None) -> Dataset:
    """Take the row with this number, counted from 1. Data of one row needs no number."""
    seen = 0
    for batch in batches:
        if row is None and len(batch) > 1:
            raise ValueError(
                f"{batch.name} has several rows. Pick one with {option('row', 'N')}, counted from 1."
            )
        if (row or 1) <= seen + len(batch):
            return batch.take(np.array([(row or 1) - seen - 1]))
        seen += len(batch)
    raise ValueError(f"{option('row')} is {row}, but the data has only {counted(seen, 'row')}.")


def as_json(model: "Model", explanation: Explanation) -> dict[str, Any]:
    """The query and its neighbours in plain values. Each neighbour is named by its place and ids."""
    content, neighbors = explanation.to_dict(), []
    for neighbor in content["neighbors"]:
        row = neighbor.pop("row")
        del neighbor["label"]
        if model.schema.image_shape:
            neighbor = {key: neighbor[key] for key in ("distance", "share", "target")}
        ids = {"ids": {name: cells[row] for name, cells in model.ids.items()}} if model.ids else {}
        neighbors.append(
            {model.places.unit: model.places.positions[row : row + 1].tolist()[0], **ids, **neighbor}
        )
    query = {} if model.schema.image_shape else {"query": content["query"]}
    return query | {"neighbors": neighbors, "unlisted_share": explanation.unlisted_share}


def compared_images(model: "Model", case: Dataset, explanation: Explanation, count: int) -> list[np.ndarray]:
    """An image as the model sees it, and then its first `count` neighbours."""
    predictor = model.predictor
    if (stored := stored_images(predictor)) is None:
        pixels = np.vstack([explanation.query, explanation.values[:count]])
        return list(pixels.reshape(-1, *model.schema.image_shape or ()))
    seen = predictor.read(inputs_for(predictor, case))[0]
    seen = seen.reshape(stored.shape[1:]) if predictor.kind.family == "images" else seen
    return [seen, *stored[explanation.rows[:count]]]
