"""Draws the ROC, precision-recall and calibration curves of two classes."""

from typing import NamedTuple

import numpy as np

from nearkin.report.charts import Axis, Chart, as_percent, axis_around
from nearkin.report.text import label
from nearkin.workflows.evaluating.two_classes import Decision, TwoClasses

_GRID = 500  # steps along an axis. Finer detail would only make the page larger


class Curves(NamedTuple):
    positive: str
    roc: Chart
    precision_recall: Chart
    calibration: Chart
    decisions: list[Decision]


def chart_two_classes(classes: TwoClasses, colours: dict[str, str]) -> Curves:
    positive = label(classes.positive)
    colour = colours[positive]

    roc = Chart(_shares("False positive rate"), _shares("True positive rate (recall)"), "ROC curve")
    roc.line([0, 1], [0, 1], "guide")
    roc.line(*_thinned(*classes.roc_curve()), "curve", colour)

    recall, precision = _thinned(*classes.precision_recall_curve())
    precision_recall = Chart(_shares("Recall"), _shares("Precision"), "Precision-recall curve")
    precision_recall.line([0, 1], [precision[-1]] * 2, "guide")
    # In steps, whose area is the average precision.
    precision_recall.line(np.append(0, recall.repeat(2)[:-1]), precision.repeat(2), "curve", colour)

    stated, observed = classes.calibration_curve()
    across = axis_around(np.r_[stated, observed, 0.01], "Stated probability", True, as_percent)
    calibration = Chart(across, across._replace(title="Observed share"), "Calibration curve")
    calibration.line([0, min(1, across.high)], [0, min(1, across.high)], "guide")
    calibration.line(stated, observed, "curve", colour)
    calibration.dots(stated, observed, "bins", colour)
    return Curves(positive, roc, precision_recall, calibration, classes.decisions())


def _shares(title: str) -> Axis:
    return Axis(0, 1, title, [(tick / 4, f"{tick / 4:.0%}") for tick in range(5)])


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the first and the last point of each step along x."""
    moves = np.diff(np.round(x * _GRID)) != 0
    kept = np.append(True, moves) | np.append(moves, True)
    return x[kept], y[kept]
