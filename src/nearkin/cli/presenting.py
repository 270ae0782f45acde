"""Results, for a person to read."""

from typing import Any

from nearkin.cli.console import out, print_json, safe, say, table
from nearkin.io.errors import counted

_MOST_CLASSES = 30
_MOST_MISTAKES = 15
_MOST_COLUMNS = 6
# The finer settings of an image model are in the JSON alone.
_SHOWN = {"prototypes", "k", "radius", "weights", "bandwidth", "metric", "scale", "straighten", "device"}


def show_evaluation(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    classifying = result["task"] == "classification"
    if "predictions" in result:
        _show_predictions(result["predictions"], classifying)
        say()
    say(f"{result['task'].capitalize()} of {result['target']}")
    say(f"Learned from {counted(result['n_train'], 'row')}, tested on {result['n_test']:,}")
    show_learned(result)
    say()
    if classifying:
        errors = counted(result["errors"], "error")
        say(f"Accuracy {result['accuracy']:.2%}: {errors} in {result['n_test']:,}", "bold")
        _show_confusion(result["confusion"])
    else:
        r2 = "undefined" if result["r2"] is None else f"{result['r2']:.4f}"
        say(f"R2 {r2}, RMSE {number(result['rmse'])}, mean absolute error {number(result['mae'])}", "bold")


def show_learned(summary: dict[str, Any]) -> None:
    """The settings, apart from those that were chosen, and the columns that count most."""
    settings, chosen = summary["settings"], summary["chosen"]
    for title, names in [
        ("Settings", [n for n in settings if n not in chosen]),
        ("Chosen from the training rows", chosen),
    ]:
        if words := [
            f"{name} {number(settings[name])}" for name in names if name in _SHOWN and settings[name] != "cpu"
        ]:
            say(f"{title}: {', '.join(words)}")
    if importances := summary.get("importances"):
        used = [name for name, share in importances.items() if share >= 0.005][:_MOST_COLUMNS]
        rest = f", and {len(importances) - len(used):,} more" * (len(used) < len(importances))
        say(
            "Columns that count most: " + ", ".join(f"{name} {importances[name]:.0%}" for name in used) + rest
        )


def number(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.6g}"
    return str(value)


def _show_predictions(rows: list[dict[str, Any]], classifying: bool) -> None:
    def verdict(row: dict[str, Any]) -> str:
        if classifying:
            return "" if row["predicted"] == row["true"] else "wrong"
        return number(row["predicted"] - row["true"])

    lines = ([*map(number, row.values()), verdict(row)] for row in rows)
    table([*rows[0], "" if classifying else "error"], lines, right=() if classifying else (1, 2, 3))


def _show_confusion(cells: list[dict[str, Any]]) -> None:
    counts = {(cell["true"], cell["predicted"]): cell["rows"] for cell in cells}
    classes = sorted({label for pair in counts for label in pair})
    if len(classes) <= _MOST_CLASSES:
        rows = [[counts.get((true, guess), ".") for guess in classes] for true in classes]
        for heads, sides in _matrix_labels(classes):
            widths = [
                max(len(head), *(len(str(row[at])) for row in rows)) + 2 for at, head in enumerate(heads)
            ]
            if sum(widths) + max(map(len, sides)) <= max(out.width, 80):
                say()
                say("Confusion matrix: a row for each true class, a column for each prediction")
                lines = [[side, *row] for side, row in zip(sides, rows, strict=True)]
                table(["", *heads], lines, right=range(1, len(heads) + 1))
                return
    mistakes = sorted(
        (cell for cell in cells if cell["true"] != cell["predicted"]), key=lambda cell: -cell["rows"]
    )
    if mistakes:
        say()
        say("The commonest mistakes (--json gives the whole confusion matrix)")
        table(list(mistakes[0]), [list(cell.values()) for cell in mistakes[:_MOST_MISTAKES]], right=[2])


def _matrix_labels(classes: list[Any]) -> list[tuple[list[str], list[str]]]:
    """Labels for the columns and the rows: the names, or else numbers that take less room."""
    names = [safe(label) for label in classes]
    numbers = [f"({position})" for position in range(1, len(names) + 1)]
    return [(names, names), (numbers, [f"{at} {name}" for at, name in zip(numbers, names, strict=True)])]


def show_inspection(report: dict[str, Any], headline: list[str]) -> None:
    say(headline[0], "bold")
    for line in headline[1:]:
        say(line)
    if columns := report["columns"]:
        say()
        rows = [
            [c["position"], c["name"], c["role"], c["kind"] or "", c["missing"] or "", _values(c)]
            for c in columns
        ]
        table(["", "column", "role", "type", "missing", "values"], rows, right=[0, 4])
    show_classes(report.get("classes", []))
    if report["notes"]:
        say()
    for note in report["notes"]:
        say(note)


def show_classes(classes: list[dict[str, Any]]) -> None:
    if classes:
        say()
        table(["class", "rows"], [list(entry.values()) for entry in classes[:_MOST_CLASSES]], right=[1])
    if len(classes) > _MOST_CLASSES:
        say(f"and {len(classes) - _MOST_CLASSES:,} more")


def _values(column: dict[str, Any]) -> str:
    if column.get("min") is not None:
        return f"{number(column['min'])} to {number(column['max'])} {column['unit']}".rstrip()
    return (
        f"{column['distinct']:,}: " + ", ".join(map(str, column["commonest"]))
        if column.get("commonest")
        else ""
    )
