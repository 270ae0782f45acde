"""Prints predictions for a person to read."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import polars as pl

from nearkin.cli import console
from nearkin.io.dataset import Dataset
from nearkin.workflows.predicting import PROBABILITY, Answered
from nearkin.workflows.presenting import number

_LINES_AT_ONCE = 1000


def show_answers(answered: Answered) -> None:
    """Print a table of predictions without the features. Small files share one table."""
    lines = (line for pair in answered for line in _lines(*pair))
    for header, alike in groupby(lines, key=itemgetter(0)):
        numbers = [at for at, name in enumerate(header) if name in ("confidence", "lower", "upper")]
        while some := [line for _, line in islice(alike, _LINES_AT_ONCE)]:
            console.table(header, some, right=numbers)


def _lines(data: Dataset, answers: pl.DataFrame) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the cells of each line, with the header that they go under."""
    shown = answers.select(name for name in answers.columns if not name.startswith(PROBABILITY))
    header = [data.places.unit, *(cells.name for cells in data.ids), *shown.columns[:-1], ""]
    for *row, far in zip(data.places.positions.tolist(), *data.ids, *shown, strict=True):
        if "confidence" in answers and row[-1] is not None:
            row[-1] = f"{row[-1]:.0%}"
        yield header, [*map(number, row), "far" if far else ""]


def show_answer(target: str, answer: dict[str, Any], coverage: float) -> None:
    """Print one prediction in sentences."""
    console.say(f"Predicted {target}: {number(answer['prediction'])}", "bold")
    if answer.get("lower") is not None:
        console.say(f"{coverage * 100:g}% interval: {number(answer['lower'])} to {number(answer['upper'])}")
    if "confidence" in answer:
        shares = {it.removeprefix(PROBABILITY): answer[it] for it in answer if it.startswith(PROBABILITY)}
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
