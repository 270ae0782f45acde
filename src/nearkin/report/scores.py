"""Words an evaluation's scores as the cards at the top of the page."""

from typing import Any, NamedTuple

from nearkin.io.errors import counted
from nearkin.report.text import label, number, percent
from nearkin.workflows.evaluating import wording


class Score(NamedTuple):
    """A card at the top of the report.

    Parameters
    ----------
    name, value : str
    note : str, optional
        A line below the value.

    Examples
    --------
    >>> from nearkin.report import Score
    >>> Score("Cost", "$1,200", "of the mistakes").value
    '$1,200'
    """

    name: str
    value: str
    note: str = ""


def score_cards(scores: dict[str, Any]) -> list[Score]:
    """A card for each score that the evaluation has. The first are those of `wording.cases`."""
    name = "Accuracy" if "accuracy" in scores else "R²"
    cards = [_main_card(name, case) for case in wording.cases(scores)]
    cards += _classification_cards(scores) if "accuracy" in scores else _regression_cards(scores)
    if wording.duplicates_in_words(scores) and (rest := scores["repeats"]["without"]):
        note = "on the test rows that are no duplicates of training rows"
        cards.append(Score(f"{name} on new rows", wording.main_score(rest), note))
    if "scoring" in scores:
        cards.append(Score(scores["scoring"]["name"], f"{scores['scoring']['value']:.4f}", "the score given"))
    return cards


def _main_card(name: str, case: wording.Case) -> Score:
    scores = case.scores
    errors = f"{counted(scores['errors'], 'mistake')} in {scores['n_test']:,}" if "errors" in scores else ""
    note = "; ".join(filter(None, [case.applies, errors, wording.interval_in_words(scores)]))
    note = note or "1 is perfect, and 0 is no better than the mean"
    return Score(f"{name} {case.name}".strip(), wording.main_score(scores), note)


def _classification_cards(scores: dict[str, Any]) -> list[Score]:
    baseline = scores["baseline"]
    guess = "the commonest class" if baseline["class"] is None else f"“{label(baseline['class'])}”"
    cards = [
        Score("Balanced accuracy", percent(scores["balanced_accuracy"], 2), "the mean recall of the classes"),
        Score("Baseline", percent(baseline["accuracy"], 2), f"the accuracy of always answering {guess}"),
    ]
    if "log_loss" in scores:
        note = f"lower is better; the class sizes alone give {baseline['log_loss']:.3f}"
        cards.append(Score("Log loss", f"{scores['log_loss']:.3f}", note))
    if "roc_auc" in scores:
        positive = f"“{label(scores['positive_class'])}”"
        cards += [
            Score("ROC AUC", f"{scores['roc_auc']:.3f}", "1 is perfect, and guessing gives 0.5"),
            Score(
                "Average precision",
                f"{scores['average_precision']:.3f}",
                f"for {positive}, over all thresholds",
            ),
            Score("F1", f"{scores['f1']:.3f}", f"the harmonic mean of precision and recall for {positive}"),
        ]
    return cards


def _regression_cards(scores: dict[str, Any]) -> list[Score]:
    return [
        Score("Mean absolute error", number(scores["mae"]), "how far off a prediction is on average"),
        Score("RMSE", number(scores["rmse"]), "root mean squared error, in which large errors count more"),
        Score("Baseline", number(scores["baseline"]["rmse"]), "the RMSE of always answering the mean"),
    ]
