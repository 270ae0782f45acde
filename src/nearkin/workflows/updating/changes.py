"""Applies an update. Each step gives a new `Model`, so a failure leaves the old one as it was."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, listed, option
from nearkin.io.raw import Places
from nearkin.predictors import updates
from nearkin.predictors.params import TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.row_labels import join_labels
from nearkin.predictors.vote import with_feasible_k
from nearkin.tables.diagnostics.warnings import WildTargetWarning
from nearkin.tables.parsing.categories import respellings, usual_spellings
from nearkin.workflows.estimator_choice import variance_params
from nearkin.workflows.explaining import row_names
from nearkin.workflows.inputs import inputs_for
from nearkin.workflows.loading import wild_target_notes
from nearkin.workflows.notices import notify
from nearkin.workflows.options import Layout
from nearkin.workflows.presenting import index_labels
from nearkin.workflows.row_ids import Key, choose_key, ids_of
from nearkin.workflows.updating.reading import read_additions, read_removals
from nearkin.workflows.updating.row_matching import matches_by_id, rows_to_remove, rows_to_replace

if TYPE_CHECKING:
    from nearkin.workflows.model import Model


@dataclass(frozen=True)
class Changes:
    """What one update did."""

    added: int = 0
    corrected: int = 0
    removed: int = 0
    not_found: list[str] = field(default_factory=list)  # the places of rows to remove that the model lacks
    new_classes: list[Any] = field(default_factory=list)

    def counts(self) -> dict[str, int]:
        """The numbers of rows that were added, corrected and removed."""
        return {"added": self.added, "corrected": self.corrected, "removed": self.removed}


def check_update_options(has_rows: bool, *, remove: bool, add: bool, ids: list[str], retune: bool) -> None:
    """Refuse options that contradict each other."""
    if not has_rows and (remove or add or ids or not retune):
        raise ValueError(
            f"name a file of rows, or give them as data. Only {option('retune', True)} works without any."
        )
    if add and (remove or ids):
        raise ValueError(
            f"{option('add', True)} matches no rows, so it does not go with {option('remove', True)} or "
            f"{option('id')}."
        )


def updated(
    model: "Model", source: Any, layout: Layout, *, remove: bool, add: bool, ids: list[str], retune: bool
) -> "Model":
    """See `Model.update`."""
    check_update_options(source is not None, remove=remove, add=add, ids=ids, retune=retune)
    kind = model.predictor.kind
    if not kind.task or kind.family == "prototypes" or model.predictor.params.metric == "precomputed":
        raise ValueError(
            f"the model is a {kind.name}, and only a model that predicts from its training rows' values can "
            "be updated. Fit it anew."
        )
    key, changes = choose_key(model.schema, model.ids, model.named_ids, ids), Changes()
    if remove:
        model, changes = _remove_matching(model, read_removals(model, source, layout, key), key)
    elif source is not None:
        data = read_additions(model, source, layout)
        model, changes = _add_or_correct(model, data, None if add else key, index_labels(source, data.places))
    if source is not None and model.grouping:
        targets = model.predictor.targets.with_groups(model.grouping.numbers())
        model = replace(model, predictor=replace(model.predictor, targets=targets))
    model = _retuned(model) if retune else model
    if changes.new_classes:
        notify(f"New among the classes: {listed(changes.new_classes)}.")
    if missed := changes.not_found:
        notify(
            f"The model lacks {counted(len(missed), 'listed row')}, the first at {missed[0]}.", UserWarning
        )
    return replace(model, far_limit=None, last_update=changes)


def _add_or_correct(old: "Model", data: Dataset, key: Key | None, labels: Any) -> tuple["Model", Changes]:
    """Without a key, every row is new. `labels` are the rows' pandas index, if they have one."""
    data = _with_new_spellings(data)
    replaced = rows_to_replace(old, data, key) if key else np.zeros(old.predictor.size, bool)
    model = _without_rows(_with_rows(old, data, labels), np.append(replaced, np.zeros(len(data), bool)))
    known, corrected = set(_classes(old)), int(replaced.sum())
    new_classes = [label for label in _classes(model) if label not in known]
    return model, Changes(added=len(data) - corrected, corrected=corrected, new_classes=new_classes)


def _remove_matching(model: "Model", data: Dataset, key: Key) -> tuple["Model", Changes]:
    gone, found = rows_to_remove(model, data, key)
    if not gone.any():
        how = listed(key.names) if matches_by_id(model, key) else "values"
        raise ValueError(f"no training row has the {how} of a row of {data.name}, so nothing was removed.")
    k, left = model.predictor.params.given_k, int((~gone).sum())
    if k and 0 < left < k and model.predictor.targets.sample_weights is None:
        raise ValueError(
            f"the model votes with {k} neighbours, but only {counted(left, 'row')} would be left, so nothing "
            f"was removed. Fit it anew with a smaller {option('k')}."
        )
    not_found = [data.places[row] for row in np.flatnonzero(~found)]
    return _without_rows(model, gone), Changes(removed=int(gone.sum()), not_found=not_found)


def _retuned(model: "Model") -> "Model":
    predictor, params = model.predictor, model.predictor.params
    if model.options and params.metric_params:  # `fit` computed them from the training rows
        metric_params = variance_params(predictor.training_rows, params.metric)
        predictor = predictor.with_params(params._replace(metric_params=metric_params))
    return replace(model, predictor=updates.retune(predictor))


def _classes(model: "Model") -> list[Any]:
    return [] if model.classes is None else model.classes.tolist()


def _with_rows(old: "Model", data: Dataset, labels: Any) -> "Model":
    assert data.y is not None
    rows = TrainingData(inputs_for(old.predictor, data), data.y.to_numpy())
    with warnings.catch_warnings(action="ignore", category=WildTargetWarning):  # named below, by their places
        predictor = _keeping_vote(old.predictor, updates.add_rows, rows)
    if old.schema.task == "regression":
        targets = predictor.targets.encoded.values[0]
        for note in wild_target_notes(targets, data.places, old.predictor.size):
            notify(f"{data.name}: {note}", WildTargetWarning)
    positions, given, blank = data.places.positions, ids_of(data), np.full(len(data), None)
    if positions.dtype != object:  # a bare number would point into the first file
        positions = np.array([f"{at} of {Path(data.name).name}" for at in positions.tolist()], object)
    model = replace(
        old,
        predictor=replace(predictor, targets=predictor.targets._replace(row_labels=None)),
        schema=data.schema,
        places=Places(old.places.unit, np.concatenate([old.places.positions, positions])),
        ids={name: np.concatenate([ids, given.get(name, blank)]) for name, ids in old.ids.items()},
        grouping=old.grouping and old.grouping.extended(data),
    )
    if old.predictor.targets.row_labels is None:
        return model
    # The model names its rows by a pandas index. New rows that have none get their id or place.
    size = old.predictor.size
    labels = row_names(model, np.arange(size, predictor.size)) if labels is None else labels
    labels = join_labels(old.predictor.targets.row_labels, size, labels, len(data))
    return replace(model, predictor=replace(predictor, targets=predictor.targets._replace(row_labels=labels)))


def _without_rows(model: "Model", gone: np.ndarray) -> "Model":
    if not gone.any():
        return model
    return replace(
        model,
        predictor=_keeping_vote(model.predictor, updates.remove_rows, gone),
        places=model.places.take(~gone),
        ids={name: ids[~gone] for name, ids in model.ids.items()},
        grouping=model.grouping and model.grouping.take(~gone),
    )


def _keeping_vote(
    predictor: Predictor, change: Callable[[Predictor, Any], Predictor], rows: Any
) -> Predictor:
    """A plain predictor would choose its k and weights anew at each change. A model waits for `retune`."""
    if "bandwidth" not in predictor.kind.params:
        return change(predictor, rows)
    vote = predictor.vote
    fixed: dict[str, Any] = {
        "n_neighbors": vote.k,
        "weights": vote.weighting.name,
        "bandwidth": vote.weighting.bandwidth,
    }
    changed = change(predictor.with_params(predictor.params._replace(**fixed)), rows)
    params = changed.params._replace(**{it: getattr(predictor.params, it) for it in fixed})
    vote = with_feasible_k(changed.vote, params, changed.targets) if vote.k else changed.vote
    return replace(changed.with_params(params), vote=vote)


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
