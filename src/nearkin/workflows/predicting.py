"""Predicts rows in batches, each with its probabilities or interval, and whether it is far."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, option
from nearkin.io.formats.frames import is_pandas
from nearkin.io.schema import Schema
from nearkin.predictors.monitoring import (
    DriftTracker,
    RecordingQuery,
    column_limits,
    distance_limit,
    find_far_rows,
)
from nearkin.predictors.predictor import Predictor
from nearkin.runtime.warn import warn
from nearkin.tables.diagnostics.warnings import ChangedInputWarning, drift_notice
from nearkin.workflows import loading
from nearkin.workflows.class_options import read_threshold
from nearkin.workflows.inputs import in_batches, inputs_for, naming_images, unanswerable
from nearkin.workflows.notices import notify
from nearkin.workflows.options import Layout
from nearkin.workflows.presenting import to_pandas

if TYPE_CHECKING:
    from nearkin.workflows.model import Model

_MOST_PROBABILITIES = 100  # with more classes, only the prediction's own is given
PROBABILITY = "probability_"

Answered = Iterator[tuple[Dataset, pl.DataFrame]]


def ready_to_predict(model: "Model", device: str = "cpu", threshold: Any = None) -> "Model":
    """Check that a model predicts one target, and give it on this device and with this threshold."""
    predictor, kind = model.predictor, model.predictor.kind
    changes: dict[str, Any] = {}
    if len(predictor.targets.encoded.values) != 1 or predictor.params.metric == "precomputed":
        raise ValueError(
            f"the model is a {kind.name} that does not predict one target from a row's values. "
            "Use it in Python, with nearkin.load."
        )
    if device != "cpu":
        if "device" not in kind.params:
            raise ValueError(
                f"the model is a {kind.name}, which runs on the processor only. Drop {option('device')}."
            )
        changes["device"] = device
    if threshold is not None:
        if "threshold" not in kind.params:
            raise ValueError(f"the model is a {kind.name}, which takes no {option('threshold')}.")
        changes["threshold"] = read_threshold(threshold, model.classes.tolist())
    return (
        replace(model, predictor=predictor.with_params(predictor.params._replace(**changes)))
        if changes
        else model
    )


def far_limit_of(model: "Model") -> float:
    """The model's `distance_limit`, which is computed once."""
    if model.far_limit is None:
        model.far_limit = distance_limit(model.predictor)
    return model.far_limit


def predict(model: "Model", data: Any, coverage: float, layout: Layout) -> Any:
    """See `Model.predict`."""
    answered = predictions(model, loading.load_queries([data], model.schema, layout), coverage)
    if not (is_pandas(data) or isinstance(data, pl.DataFrame)):
        return pl.concat([beside_input(*pair, typed=True) for pair in answered], how="vertical_relaxed")
    answers = pl.concat([answers for _, answers in answered], how="vertical_relaxed")
    names = _without_clashes(list(data.columns), answers.columns)
    if isinstance(data, pl.DataFrame):
        return data.rename(dict(zip(data.columns, names, strict=True))).hstack(answers)
    columns = {name: values.array for name, values in to_pandas(answers, None).items()}
    return data.set_axis(names, axis=1).assign(**columns)


def predictions(model: "Model", batches: Iterable[Dataset], coverage: float) -> Answered:
    """Yield each batch with its predictions. At the end, give notice of far rows and drifted columns."""
    far_rows, first = 0, ""
    for batch, answers in _answered(model, batches, coverage, keeps_empty_rows=True):
        if not far_rows and answers["far"].any():
            first = batch.places[answers["far"].arg_true()[0]]
        far_rows += int(answers["far"].sum())
        yield batch, answers
    if far_rows:
        notify(
            f"Far from everything seen in training, and marked as far: {counted(far_rows, 'row')}, the first "
            f"at {first}. Such a prediction is a guess: check the values and their units.",
            ChangedInputWarning,
        )


def answer_one(model: "Model", case: Dataset, coverage: float) -> dict[str, Any]:
    """The prediction for one row, by column name, for showing as text."""
    [(_, answers)] = _answered(model, [case], coverage)
    return as_written(answers, model.schema).row(0, named=True)


def _answered(
    model: "Model", batches: Iterable[Dataset], coverage: float, keeps_empty_rows: bool = False
) -> Answered:
    predictor = model.predictor
    monitor, limits = DriftTracker(predictor, model.schema.feature_names), column_limits(predictor)

    def answer(batch: Dataset) -> pl.DataFrame:
        with naming_images(batch):
            rows = predictor.read(inputs_for(predictor, batch))
            query = RecordingQuery(predictor, rows)
        monitor.observe(rows)
        columns = _values(predictor, query, coverage) if model.classes is None else _classes(predictor, query)
        far = find_far_rows(query, far_limit_of(model), limits)
        return pl.DataFrame({**columns, "far": far}, nan_to_null=True)

    empty_rows, first = 0, ""
    for batch in (part for whole in batches for part in in_batches(predictor, whole)):
        empty = unanswerable(predictor, batch) & keeps_empty_rows
        if not empty.any():
            yield batch, answer(batch)
            continue
        first, empty_rows = first or batch.places[empty.argmax()], empty_rows + int(empty.sum())
        answers = _no_answer(model) if empty.all() else answer(batch.take(np.flatnonzero(~empty)))
        yield (
            batch,
            answers.select(pl.all().gather(pl.Series(np.cumsum(~empty) - 1).set(pl.Series(empty), None))),
        )
    if empty_rows:
        notify(
            f"No value, and so no prediction: {counted(empty_rows, 'row')}, the first at {first}.",
            UserWarning,
        )
    for change in monitor.drifted_columns().items():
        notify(drift_notice(*change), ChangedInputWarning)


def _no_answer(model: "Model") -> pl.DataFrame:
    """One row of nulls, in the columns and types of the model's answers."""
    classes, zero = model.classes, np.zeros(1)
    columns = dict.fromkeys(["prediction", "lower", "upper"], zero)
    if classes is not None:
        columns = _class_columns(classes, classes[:1], zero, np.zeros((1, len(classes))))
    return pl.DataFrame({**columns, "far": [False]}).clear(1)


def _classes(predictor: Predictor, query: RecordingQuery) -> dict[str, Any]:
    answers, (shares,) = predictor.count_votes(query, probabilities=True)
    labels, numbers, classes = predictor.decode(answers), answers[0], predictor.targets.public_classes
    # With a threshold, the answer need not be the likeliest class. A radius classifier may have no answer.
    own = shares[np.arange(len(shares)), np.nan_to_num(numbers).astype(np.intp)]
    best = np.where(np.isnan(numbers), shares.max(axis=1), own)
    return _class_columns(classes, labels, best, shares)


def _class_columns(classes: Any, labels: np.ndarray, best: np.ndarray, shares: np.ndarray) -> dict[str, Any]:
    columns = {"prediction": pl.Series(labels.tolist(), strict=False), "confidence": best}
    if len(classes) <= _MOST_PROBABILITIES:
        columns |= {f"{PROBABILITY}{label}": shares[:, at] for at, label in enumerate(classes.tolist())}
    return columns


def _values(predictor: Predictor, query: RecordingQuery, coverage: float) -> dict[str, Any]:
    try:
        (values,), intervals = predictor.predict_intervals(query, coverage)
        lower, upper = intervals[:, 0].T
    except ValueError as error:  # too few training rows to calibrate on, which must not cost the prediction
        warn(f"No interval is given. {error}")
        lower = upper = np.full(query.size, np.nan)
    if np.isnan(lower).any():  # where a radius is empty, `predict` also has a warning to give
        values = predictor.predict(query).ravel()
    return {"prediction": values, "lower": lower, "upper": upper}


def as_written(answers: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Spell the classes as the training file did, such as TRUE or +1, for output as text."""
    if not (schema.target and (spellings := schema.target.written_as)):
        return answers
    names = {
        name: PROBABILITY + spellings[label]
        for name in answers.columns
        if name.startswith(PROBABILITY) and (label := name.removeprefix(PROBABILITY).lower()) in spellings
    }
    return answers.with_columns(schema.labels_as_written(answers["prediction"])).rename(names)


def beside_input(data: Dataset, answers: pl.DataFrame, typed: bool) -> pl.DataFrame:
    """The file's own columns, then the answers. `typed` gives the features as they were understood."""
    cells = data.aside if data.cells is None else data.cells
    if cells is None:
        cells = pl.DataFrame({data.places.unit: data.places.positions})
    if typed and isinstance(data.X, pl.DataFrame):
        features = set(data.X.columns)
        cells = cells.with_columns(
            data.X[known].alias(name) for name, known in data.known_as.items() if known in features
        )
    # A file with no header is known by the training data's names.
    names = [data.known_as.get(name, name) if name.startswith("column ") else name for name in cells.columns]
    names = _without_clashes(names, answers.columns)
    return cells.rename(dict(zip(cells.columns, names, strict=True))).hstack(answers)


def _without_clashes(names: list[Any], reserved: list[str]) -> list[Any]:
    """Add " (input)" to the names of input columns that the predictions' columns have too."""
    taken = dict.fromkeys(reserved)
    for name in names:
        while name in taken:
            name = f"{name} (input)"
        taken[name] = None
    return list(taken)[len(reserved) :]
