"""Prints an `Evaluation`."""

from typing import Any

from nearkin.cli.console import notice, out, print_json, say, table
from nearkin.cli.show_model import show_learned
from nearkin.io.errors import counted, shown
from nearkin.runtime.text import printable
from nearkin.workflows.evaluating.cautions import beside_score
from nearkin.workflows.evaluating.evaluation import Evaluation
from nearkin.workflows.evaluating.wording import (
    cases,
    interval_in_words,
    main_score,
    split_in_words,
    with_interval,
)
from nearkin.workflows.presenting import number

_MOST_CLASSES, _MOST_MISTAKES, _MOST_RECALLS = 30, 15, 6  # what fits on a screen


def show_evaluation(evaluation: Evaluation, as_json: bool) -> None:
    """Some notices stand beside the score. The others follow the result."""
    result, beside = evaluation.scores, []
    if as_json:
        print_json(evaluation.to_dict())
    else:
        beside = beside_score(result)
        if evaluation.lists_rows:
            _show_predictions(evaluation.predictions.to_dicts(), result["task"] == "classification")
            say()
        _show_result(result, beside)
    for text in evaluation.notices:
        if text not in beside:
            notice(text)


def _show_result(result: dict[str, Any], cautions: list[str]) -> None:
    classifying, split = result["task"] == "classification", result.get("split", {})
    say(f"{result['task'].capitalize()} of {result['target']}")
    say(split_in_words(result))
    show_learned(result, "Chosen from the training rows" + " of the first fold" * ("folds" in split))
    say()
    if classifying:
        errors = counted(result["errors"], "error")
        interval = f" ({words})" if (words := interval_in_words(result)) else ""
        say(f"Accuracy {main_score(result)}: {errors} in {result['n_test']:,}{interval}", "bold")
    else:
        errors = f"RMSE {number(result['rmse'])}, mean absolute error {number(result['mae'])}"
        say(f"R2 {with_interval(result)}, {errors}", "bold")
    usual, *others = cases(result)
    if others:
        say(f"  {usual.applies}")
    for case in others:
        say(f"{'Accuracy' if classifying else 'R2'} {case.name} {with_interval(case.scores)}", "bold")
        say(f"  {case.applies}")
    for text in cautions:
        say(text, "bold yellow")
    _show_other_scores(result, classifying)
    if classifying:
        _show_confusion(result["confusion"], {entry["class"]: entry["recall"] for entry in result["classes"]})


def _show_other_scores(result: dict[str, Any], classifying: bool) -> None:
    baseline = result.get("baseline")
    if classifying:
        loss = f", log loss {result['log_loss']:.3f}" if "log_loss" in result else ""
        say(f"Balanced accuracy {result['balanced_accuracy']:.2%}{loss}")
    if "roc_auc" in result:
        say(
            f"ROC AUC {result['roc_auc']:.3f}. For the class {shown(result['positive_class'])}: average "
            f"precision {result['average_precision']:.3f}, F1 {result['f1']:.3f}"
        )
    if "scoring" in result:
        say(f"{result['scoring']['name']} {result['scoring']['value']:.4f}")
    if baseline and classifying:
        guess = "the commonest class" if baseline["class"] is None else shown(baseline["class"])
        say(f"Baseline, always {guess}: accuracy {main_score(baseline)}, log loss {baseline['log_loss']:.3f}")
    elif baseline:
        say(f"Baseline, always the mean: R2 {main_score(baseline)}, RMSE {number(baseline['rmse'])}")


def _show_predictions(rows: list[dict[str, Any]], classifying: bool) -> None:
    lines = (
        [*map(number, (at, guess, true)), "wrong" * (guess != true) if classifying else number(guess - true)]
        for at, guess, true in map(dict.values, rows)
    )
    table([*rows[0], "" if classifying else "error"], lines, right=() if classifying else (1, 2, 3))


def _show_confusion(cells: list[dict[str, Any]], recalls: dict[Any, float]) -> None:
    if _show_matrix({(cell["true"], cell["predicted"]): cell["rows"] for cell in cells}, recalls):
        return
    mistakes = [list(cell.values()) for cell in cells if cell["true"] != cell["predicted"]]
    if mistakes:
        lowest = sorted(recalls, key=recalls.__getitem__)[:_MOST_RECALLS]
        say("Lowest recall: " + ", ".join(f"{label} {recalls[label]:.0%}" for label in lowest))
        say()
        say("The commonest mistakes (--json gives the whole confusion matrix)")
        table(list(cells[0]), sorted(mistakes, key=lambda cell: -cell[2])[:_MOST_MISTAKES], right=[2])


def _show_matrix(counts: dict[tuple[Any, Any], int], recalls: dict[Any, float]) -> bool:
    """Returns whether it fits on the screen, with numbers above its columns if the names do not."""
    classes = sorted({label for pair in counts for label in pair})
    if len(classes) > _MOST_CLASSES:
        return False
    rows = [[str(counts.get((true, guess), ".")) for guess in classes] for true in classes]
    for row, true in zip(rows, classes, strict=True):
        row.append(f"{recalls[true]:.1%}" if true in recalls else "")
    names, numbers = list(map(printable, classes)), [f"({at + 1})" for at in range(len(classes))]
    for heads, sides in [(names, names), (numbers, list(map("{} {}".format, numbers, names)))]:
        lines = [["", *heads, "recall"], *([side, *row] for side, row in zip(sides, rows, strict=True))]
        if sum(max(map(len, column)) + 2 for column in zip(*lines, strict=True)) - 2 <= max(out.width, 80):
            say()
            say("Confusion matrix: a row for each true class, a column for each prediction")
            table(lines[0], lines[1:], right=range(1, len(heads) + 2))
            return True
    return False
