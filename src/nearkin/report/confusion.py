"""Arranges the confusion matrix, and each class's recall and precision, for the page."""

from typing import Any, NamedTuple

from nearkin.report.text import label
from nearkin.workflows.evaluating.scores import class_scores

_LARGEST_MATRIX = 30
_LISTED_MIX_UPS = 12
_LISTED_CLASSES = 500


class ClassResult(NamedTuple):
    name: str
    rows: int
    recall: float | None
    precision: float | None


class Confusion(NamedTuple):
    names: list[str]
    matrix: list[list[int]]  # empty where the classes are too many to draw
    mix_ups: list[tuple[str, str, int]]  # true, predicted and rows; the commonest first
    results: list[ClassResult]  # the classes with the most mistakes first


def tabulate(cells: list[dict[str, Any]]) -> Confusion:
    """`cells` is the `confusion` of an evaluation's scores."""
    classes, counts = class_scores(cells), {(cell["true"], cell["predicted"]): cell["rows"] for cell in cells}
    worst = sorted(classes, key=lambda it: -it.errors)[:_LISTED_CLASSES]
    wrong = sorted((pair for pair in counts if pair[0] != pair[1]), key=lambda pair: -counts[pair])
    drawn = [it.label for it in classes] if len(classes) <= _LARGEST_MATRIX else []
    return Confusion(
        [label(it.label) for it in classes],
        [[counts.get((true, guess), 0) for guess in drawn] for true in drawn],
        [(label(true), label(guess), counts[true, guess]) for true, guess in wrong[:_LISTED_MIX_UPS]],
        [ClassResult(label(it.label), it.rows, it.recall, it.precision) for it in worst],
    )
