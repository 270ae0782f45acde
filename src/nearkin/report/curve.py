"""The error that each number of neighbours would have given."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.estimators.nearest import KNeighborsClassifier, KNeighborsRegressor
from nearkin.images.index import ImageIndex
from nearkin.learning.tuning.sweep import Sweep
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.report.charts import Axis, Chart, axis_around
from nearkin.report.trials import Outcomes, Trial, sample

_ROWS = 5000
_NEIGHBOURS_HELD = 2_000_000
_USUAL_REACH = 50
_STEPS = 60

Ks = tuple[int, ...]


class Curve(NamedTuple):
    chart: Chart
    rows: int
    has_left_out: bool


def chart_error_against_k(outcomes: Outcomes) -> Curve | None:
    trials = outcomes.trials
    used = sorted({trial.fitted.predictor.rule.k or 1 for trial in trials})
    most = min(max(_USUAL_REACH, 2 * used[-1]), *map(_largest_k, trials))
    if most < 2:
        return None
    used = [k for k in used if k <= most]
    ks = tuple(sorted({*np.geomspace(1, most, _STEPS).round().astype(int).tolist(), *used}))
    count = max(1, min(_ROWS, _NEIGHBOURS_HELD // most))
    rows = sample(len(outcomes), count)
    by_trial = outcomes.by_trial(rows)
    parts = [_losses(outcomes, it, it.query(data), outcomes.true[own], ks) for it, data, own in by_trial]
    lines = {"tested": np.concatenate(parts).mean(axis=0)}
    # A learned distance has seen the training rows, so leaving one out would flatter it.
    # So would the rest of a row's group.
    plain = isinstance(trials[0].estimator, KNeighborsClassifier | KNeighborsRegressor)
    if len(trials) == 1 and plain and trials[0].fitted.predictor.targets.groups is None:
        trial, own = trials[0], sample(len(trials[0].train), count)
        true = outcomes.encode(trial.train.take(own).y)
        lines["left-out"] = _losses(outcomes, trial, trial.fitted.predictor.query(None, own), true, ks).mean(
            axis=0
        )
    return Curve(_draw(np.array(ks), lines, used, outcomes.classifying), len(rows), len(lines) > 1)


def _largest_k(trial: Trial) -> int:
    index = trial.fitted.predictor.index
    return (min(index.shape[0], index.short_list) if isinstance(index, ImageIndex) else index.shape[0]) - 1


def _losses(outcomes: Outcomes, trial: Trial, query: NeighborQuery, true: np.ndarray, ks: Ks) -> np.ndarray:
    """(rows, ks), from one search."""
    rule = trial.fitted.predictor.rule
    answers = Sweep(query, ks[-1], rule.tie_break).answers(ks, (rule.weighting,))[0]
    if outcomes.classifying:
        # Where only classes of weight zero are near, nobody votes, which counts as a mistake.
        classes = np.append(outcomes.encode(trial.estimator.classes_), -1)
        answers = classes[np.nan_to_num(answers, nan=-1).astype(np.intp)]
    return outcomes.losses(true[:, None], answers)


def _draw(ks: np.ndarray, lines: dict[str, np.ndarray], used: list[int], classifying: bool) -> Chart:
    errors, end = np.concatenate(list(lines.values())), math.log(ks[-1])
    marked = [step * 10**power for power in range(7) for step in ((1, 2, 5) if ks[-1] < 100 else (1, 3))]
    ticks = [(math.log(k), str(k)) for k in marked if k <= ks[-1]]
    across = Axis(-0.03 * end, 1.03 * end, "Neighbours that vote (k)", ticks)
    if classifying:
        up = axis_around(np.append(errors, 0.01), "Mistakes", True, lambda tick, _: f"{100 * tick:.4g}%")
    else:
        up = axis_around(errors, "Mean error", from_zero=True)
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
