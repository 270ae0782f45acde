"""Which classes are found, and which are taken for which."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from nearkin.report.text import label
from nearkin.report.trials import Outcomes

_LARGEST_MATRIX = 30
_LISTED_MIX_UPS = 12
_LISTED_CLASSES = 500


class ClassResult(NamedTuple):
    name: str
    rows: int
    recall: float | None  # None for a class that no test row has
    precision: float | None  # None for one that is never predicted


class Confusion(NamedTuple):
    names: list[str]
    matrix: list[list[int]]  # empty where the classes are too many to draw
    mix_ups: list[tuple[str, str, int]]  # true, predicted and rows; the commonest first
    results: list[ClassResult]  # the classes with the most mistakes first


def tabulate(outcomes: Outcomes) -> Confusion:
    present, numbers = np.unique([outcomes.true, outcomes.predicted], return_inverse=True)
    (true, predicted), size = numbers.reshape(2, -1), len(present)
    names = [label(name) for name in outcomes.classes[present]]
    wrong = true != predicted
    rows, called, right = (np.bincount(some, minlength=size) for some in (true, predicted, true[~wrong]))
    results = [
        ClassResult(names[at], int(rows[at]), _share(right[at], rows[at]), _share(right[at], called[at]))
        for at in np.argsort(right - rows, kind="stable")[:_LISTED_CLASSES]
    ]
    cells = true * size + predicted
    commonest = Counter(np.sort(cells[wrong]).tolist()).most_common(_LISTED_MIX_UPS)
    mix_ups = [(names[cell // size], names[cell % size], count) for cell, count in commonest]
    drawn = size <= _LARGEST_MATRIX
    matrix = np.bincount(cells, minlength=size * size).reshape(size, size).tolist() if drawn else []
    return Confusion(names, matrix, mix_ups, results)


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
