"""The headline figures, each beside what a model that ignores the columns would get."""

from typing import NamedTuple

import numpy as np

from nearkin.io.errors import counted
from nearkin.learning.assessment import r2
from nearkin.report.text import label, number, percent
from nearkin.report.trials import Outcomes


class Score(NamedTuple):
    name: str
    value: str
    note: str = ""


def headline_scores(outcomes: Outcomes) -> list[Score]:
    trained = [outcomes.encode(trial.train.y) for trial in outcomes.trials]
    guesses = [np.bincount(some).argmax() if outcomes.classifying else some.mean() for some in trained]
    trivial = np.repeat(guesses, [len(trial.test) for trial in outcomes.trials])
    return (_class_scores if outcomes.classifying else _value_scores)(outcomes, trivial)


def _class_scores(outcomes: Outcomes, trivial: np.ndarray) -> list[Score]:
    true, rows = outcomes.true, len(outcomes)
    right = true == outcomes.predicted
    sizes = np.bincount(true)
    recalls = np.bincount(true, right)[sizes > 0] / sizes[sizes > 0]
    guess = "the commonest class" if np.ptp(trivial) else f"“{label(outcomes.classes[int(trivial[0])])}”"
    mistakes = counted(rows - int(right.sum()), "mistake")
    return [
        Score("Accuracy", percent(right.mean(), 2), f"{mistakes} in {rows:,}"),
        Score("Balanced accuracy", percent(recalls.mean(), 2), "with every class counting equally"),
        Score("Baseline", percent((true == trivial).mean(), 2), f"the accuracy of always answering {guess}"),
    ]


def _value_scores(outcomes: Outcomes, trivial: np.ndarray) -> list[Score]:
    true, predicted = outcomes.true, outcomes.predicted
    with np.errstate(over="ignore"):
        rmse, baseline = (np.sqrt(np.mean((guess - true) ** 2)) for guess in (predicted, trivial))
    error = np.abs(predicted - true).mean()
    return [
        Score("R²", number(r2(true, predicted)), "1 is perfect, and 0 is no better than the average"),
        Score("Mean error", number(error), "how far off a prediction is on average"),
        Score("RMSE", number(rmse), "the same, with large errors counting more"),
        Score("Baseline", number(baseline), "the RMSE of always answering the average"),
    ]
