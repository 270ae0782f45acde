"""Draws a regression's predictions against the true values, and a histogram of its residuals."""

from typing import NamedTuple

import numpy as np

from nearkin.report.charts import Chart, axis_around
from nearkin.workflows.evaluating.outcomes import Outcomes, error_quantiles, sample_positions

_DOTS = 3000
_BARS = 41  # an odd number, so that one bar is centred on zero
_SHOWN_SHARE = 0.99  # the few largest errors would squeeze the others into one bar


class Residuals(NamedTuple):
    scatter: Chart
    drawn: int
    histogram: Chart
    beyond: int  # rows whose error lies outside the histogram
    half_within: float
    most_within: float  # nine in ten


def chart_residuals(outcomes: Outcomes) -> Residuals:
    errors = outcomes.predicted - outcomes.true
    rows = sample_positions(len(outcomes), _DOTS)
    true, predicted = outcomes.true[rows], outcomes.predicted[rows]
    axis = axis_around(np.append(true, predicted), "True value")
    scatter = Chart(axis, axis._replace(title="Prediction"), "Predictions against true values")
    scatter.line([axis.low, axis.high], [axis.low, axis.high], "guide")
    scatter.dots(true, predicted, "plain many" if len(rows) > 400 else "plain")

    half, most, reach = error_quantiles(outcomes, [0.5, 0.9, _SHOWN_SHARE])
    counts, edges = np.histogram(errors, _BARS, (-(reach or 1), reach or 1))
    histogram = Chart(
        axis_around(edges, "Prediction minus true value"),
        axis_around(np.append(counts, 5), "Test rows", from_zero=True),
        "Histogram of the errors",
    )
    histogram.bars(edges, counts)
    histogram.line([0, 0], [0, histogram.y.high], "guide")
    return Residuals(scatter, len(rows), histogram, len(errors) - int(counts.sum()), half, most)
