"""Predictions for rows as they come, each with how sure it is."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from nearkin.cli import console
from nearkin.cli.inputs import in_batches, naming_images, unanswerable
from nearkin.cli.models import Model
from nearkin.cli.presenting import number
from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted
from nearkin.predictors.inspection import Inquiry
from nearkin.tables.diagnostics.warnings import drift_notice

_MOST_PROBABILITIES = 100  # with more classes, only the prediction's own is given
_LINES_AT_ONCE = 1000
_PROBABILITY = "probability_"

Answered = Iterator[tuple[Dataset, pl.DataFrame]]


def predictions(model: Model, batches: Iterable[Dataset], coverage: float) -> Answered:
    """Each batch with its answers. At the end, notices name the columns and rows unlike those of training."""
    far_rows, first = 0, ""
    for batch, answers in _answered(model, batches, coverage, keeps_empty_rows=True):
        if not far_rows and answers["far"].any():
            first = batch.places[answers["far"].arg_true()[0]]
        far_rows += int(answers["far"].sum())
        yield batch, answers
    if far_rows:
        console.notice(
            f"Far from everything seen in training, and marked as far: {counted(far_rows, 'row')}, the first "
            f"at {first}. Such a prediction is a guess: check the values and their units."
        )


def answer_one(model: Model, case: Dataset, coverage: float) -> dict[str, Any]:
    [(_, answers)] = _answered(model, [case], coverage)
    return answers.row(0, named=True)


def _answered(
    model: Model, batches: Iterable[Dataset], coverage: float, keeps_empty_rows: bool = False
) -> Answered:
    watch, classes = model.watch(), getattr(model.estimator, "classes_", None)

    def answer(batch: Dataset) -> pl.DataFrame:
        with naming_images(batch):
            asked = model.fitted.ask(X := model.inputs(batch))
        watch.see(X)
        columns = _amounts(asked, coverage) if classes is None else _classes(asked, classes)
        far = model.fitted.is_far(asked, model.settled_far_limit())
        return pl.DataFrame({**columns, "far": far}, nan_to_null=True)

    answers, empty_rows, first = None, 0, ""
    for batch in (part for whole in batches for part in in_batches(model.estimator, whole)):
        empty = unanswerable(model.estimator, batch) & keeps_empty_rows
        # With no answer yet to take the columns from, a batch of empty rows is refused.
        if not empty.any() or (answers is None and empty.all()):
            yield batch, (answers := answer(batch))
            continue
        first, empty_rows = first or batch.places[empty.argmax()], empty_rows + int(empty.sum())
        answers = answers if empty.all() else answer(batch.take(np.flatnonzero(~empty)))
        assert answers is not None
        yield (
            batch,
            answers.select(pl.all().gather(pl.Series(np.cumsum(~empty) - 1).set(pl.Series(empty), None))),
        )
    if empty_rows:
        console.notice(f"No value, and so no prediction: {counted(empty_rows, 'row')}, the first at {first}.")
    for change in watch.changes().items():
        console.notice(drift_notice(*change))


def _classes(asked: Inquiry, classes: np.ndarray) -> dict[str, Any]:
    labels, numbers, shares = asked.classes()
    # With a threshold, the answer need not be the likeliest class. A radius classifier may have no answer.
    own = shares[np.arange(len(shares)), np.nan_to_num(numbers).astype(np.intp)]
    best = np.where(np.isnan(numbers), shares.max(axis=1), own)
    columns = {"prediction": pl.Series(labels.tolist(), strict=False), "confidence": best}
    if len(classes) <= _MOST_PROBABILITIES:
        columns |= {f"{_PROBABILITY}{label}": shares[:, at] for at, label in enumerate(classes.tolist())}
    return columns


def _amounts(asked: Inquiry, coverage: float) -> dict[str, Any]:
    try:
        values, lower, upper = asked.intervals(coverage)
    except ValueError as error:  # too few training rows to calibrate on, which must not cost the prediction
        warnings.warn(f"No interval is given. {error}", stacklevel=1)
        values = asked.values()
        lower = upper = np.full(len(values), np.nan)
    return {"prediction": values, "lower": lower, "upper": upper}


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
    taken = set(answers.columns)
    for at, name in enumerate(names):
        while name in taken:
            name += " (input)"
        names[at] = name
        taken.add(name)
    return cells.rename(dict(zip(cells.columns, names, strict=True))).hstack(answers)


def show_answers(answered: Answered) -> None:
    """For a terminal, without the features. Small files share one table."""
    lines = (line for pair in answered for line in _lines(*pair))
    for header, alike in groupby(lines, key=itemgetter(0)):
        numbers = [at for at, name in enumerate(header) if name in ("confidence", "lower", "upper")]
        while some := [line for _, line in islice(alike, _LINES_AT_ONCE)]:
            console.table(header, some, right=numbers)


def _lines(data: Dataset, answers: pl.DataFrame) -> Iterator[tuple[list[str], list[str]]]:
    """Each with its header."""
    shown = answers.select(name for name in answers.columns if not name.startswith(_PROBABILITY))
    header = [data.places.unit, *(cells.name for cells in data.ids), *shown.columns[:-1], ""]
    for *row, far in zip(data.places.positions.tolist(), *data.ids, *shown, strict=True):
        if "confidence" in answers and row[-1] is not None:
            row[-1] = f"{row[-1]:.0%}"
        yield header, [*map(number, row), "far" if far else ""]


def show_answer(target: str, answer: dict[str, Any], coverage: float) -> None:
    """One case, in sentences."""
    console.say(f"Predicted {target}: {number(answer['prediction'])}", "bold")
    if answer.get("lower") is not None:
        console.say(f"{coverage * 100:g}% interval: {number(answer['lower'])} to {number(answer['upper'])}")
    if "confidence" in answer:
        shares = {it.removeprefix(_PROBABILITY): answer[it] for it in answer if it.startswith(_PROBABILITY)}
        ranked = Counter(shares or {answer["prediction"]: answer["confidence"]}).most_common(5)
        console.say("Probabilities: " + ", ".join(f"{label} {p:.0%}" for label, p in ranked if p >= 0.005))
    if answer["far"]:
        console.say("This case is far from everything seen in training. Check its values and their units.")


def has_decimal_commas(data: Dataset) -> bool:
    """Whether a file is in the kind of CSV that many European spreadsheets save, and expect back."""
    if data.cells is None or data.layout.get("separator") != "semicolon":
        return False
    numbers = {column.name for column in data.schema.columns if column.kind == "number"}
    columns = (data.cells[name] for name, known in data.known_as.items() if known in numbers)
    return any(cells.str.contains(r",\d+\D*$").any() for cells in columns)
