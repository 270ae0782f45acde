"""Draws the validation curve: the error for each number of neighbours."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.report.charts import Axis, Chart, as_percent, axis_around
from nearkin.workflows.evaluating.outcomes import Outcomes
from nearkin.workflows.evaluating.validation_curve import validation_curve


class Curve(NamedTuple):
    chart: Chart
    rows: int
    has_left_out: bool


def chart_error_against_k(outcomes: Outcomes) -> Curve | None:
    if (curve := validation_curve(outcomes)) is None:
        return None
    chart = _draw(curve.ks, curve.errors, curve.used, outcomes.classifying)
    return Curve(chart, curve.rows, "left-out" in curve.errors)


def _draw(ks: np.ndarray, lines: dict[str, np.ndarray], used: list[int], classifying: bool) -> Chart:
    errors, end = np.concatenate(list(lines.values())), math.log(ks[-1])
    marked = [step * 10**power for power in range(7) for step in ((1, 2, 5) if ks[-1] < 100 else (1, 3))]
    ticks = [(math.log(k), str(k)) for k in marked if k <= ks[-1]]
    across = Axis(-0.03 * end, 1.03 * end, "Neighbours that vote (k)", ticks)
    if classifying:
        up = axis_around(np.append(errors, 0.01), "Error rate", True, as_percent)
    else:
        up = axis_around(errors, "Mean absolute error", from_zero=True)
    chart = Chart(across, up, "Error against the number of neighbours")
    for k in used:
        chart.line([math.log(k)] * 2, [0, up.high], "guide")
    for style, line in reversed(lines.items()):
        chart.line(np.log(ks), line, style)
    chart.dots(np.log(used), lines["tested"][np.searchsorted(ks, used)], "chosen")
    if len(used) == 1:
        style = "flag left" if used[0] ** 2 > ks[-1] else "flag"
        chart.caption(math.log(used[0]), 0, f"k = {used[0]}", style)
    return chart
