"""The result of an evaluation, for a person to read."""

import math
from typing import Any

from nearkin.cli.console import notice, out, print_json, say, table
from nearkin.cli.presenting import number, show_learned
from nearkin.io.errors import counted, shown
from nearkin.runtime.text import printable
from nearkin.tables.diagnostics.warnings import leak_notice

_MOST_CLASSES, _MOST_MISTAKES, _MOST_RECALLS = 30, 15, 6  # what fits on a screen
_FEW_REPEATS = 0.01  # of the test rows. Fewer are in the JSON alone


def show_evaluation(result: dict[str, Any], as_json: bool) -> None:
    """Leaks and repeats stand beside the score. The other notices follow the result."""
    beside = []
    if as_json:
        print_json(result)
    else:
        beside = [*map(leak_notice, result["leaks"]), *filter(None, [repeats_in_words(result)])]
        _show_result(result, beside)
    for text in result.get("notices", []):
        if text not in beside:
            notice(text)


def _show_result(result: dict[str, Any], cautions: list[str]) -> None:
    classifying, split = result["task"] == "classification", result.get("split", {})
    if "predictions" in result:
        _show_predictions(result["predictions"], classifying)
        say()
    say(f"{result['task'].capitalize()} of {result['target']}")
    say(_split_in_words(result, split))
    show_learned(result, "Chosen from the training rows" + " of the first fold" * ("folds" in split))
    say()
    interval = f" ({words})" if (words := interval_in_words(result)) else ""
    if classifying:
        errors = counted(result["errors"], "error")
        say(f"Accuracy {headline(result)}: {errors} in {result['n_test']:,}{interval}", "bold")
    else:
        errors = f"RMSE {number(result['rmse'])}, mean absolute error {number(result['mae'])}"
        say(f"R2 {headline(result)}{interval}, {errors}", "bold")
    for text in cautions:
        say(text, "bold yellow")
    _show_other_scores(result, classifying)
    if classifying:
        _show_confusion(result["confusion"], {entry["class"]: entry["recall"] for entry in result["classes"]})


def _split_in_words(result: dict[str, Any], split: dict[str, Any]) -> str:
    tested, apart = f"{result['n_test']:,}", ""
    if split.get("method") != "test file" and "group" in split:
        apart = f", keeping each {split['group']} on one side"
    elif split.get("method") != "test file" and "time" in split:
        apart = f", the latest by {split['time']}"
    if "folds" in split:
        return f"Tested on all {tested} rows in {split['folds']} folds, each learning from the others{apart}"
    return f"Learned from {counted(result['n_train'], 'row')}, tested on {tested}{apart}"


def _show_other_scores(result: dict[str, Any], classifying: bool) -> None:
    baseline = result.get("baseline")
    if classifying:
        loss = f", log loss {result['log_loss']:.3f}" if "log_loss" in result else ""
        say(f"Balanced accuracy {result['balanced_accuracy']:.2%}{loss}")
    if "scoring" in result:
        say(f"{result['scoring']['name']} {result['scoring']['value']:.4f}")
    if baseline and classifying:
        guess = "the commonest class" if baseline["class"] is None else shown(baseline["class"])
        say(f"Baseline, always {guess}: accuracy {headline(baseline)}, log loss {baseline['log_loss']:.3f}")
    elif baseline:
        say(f"Baseline, always the mean: R2 {headline(baseline)}, RMSE {number(baseline['rmse'])}")


def headline(scores: dict[str, Any]) -> str:
    if "accuracy" in scores:
        return f"{scores['accuracy']:.2%}"
    return f"{scores['r2']:z.4f}" if math.isfinite(scores["r2"]) else "undefined"


def interval_in_words(result: dict[str, Any]) -> str:
    low, high = result.get("interval", (math.nan, math.nan))
    form = ".1%" if "accuracy" in result else ".3f"
    return f"95% interval {low:{form}} to {high:{form}}" if math.isfinite(low) else ""


def repeats_in_words(result: dict[str, Any]) -> str | None:
    repeats = result.get("repeats")
    if not repeats or repeats["rows"] < _FEW_REPEATS * result["n_test"]:
        return None
    if repeats["without"] is None:
        return "Every test row also stands in training, so the score says nothing of new rows."
    return (
        f"Test rows that also stand in training: {repeats['rows']:,} of {result['n_test']:,}. Without them, "
        f"{'the accuracy' if 'accuracy' in result else 'R2'} is {headline(repeats['without'])}."
    )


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
