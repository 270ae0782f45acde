"""Prints what a model learned."""

from typing import Any

import numpy as np

from nearkin.cli.console import say, table
from nearkin.io.errors import counted
from nearkin.tables.diagnostics.warnings import leak_notice
from nearkin.workflows.presenting import number

_MOST_CLASSES, _MOST_COLUMNS = 30, 6  # what fits on a screen
_MOST_PROTOTYPES, _MOST_PROTOTYPE_COLUMNS = 3, 8  # of each class
# The finer settings of an image model are in the JSON alone.
_SHOWN = {
    "prototypes",
    "k",
    "radius",
    "weights",
    "bandwidth",
    "metric",
    "scale",
    "straighten",
    "embed",
    "device",
}
_SHOWN |= {"class_weight", "threshold", "scoring"}


def show_model_summary(summary: dict[str, Any]) -> None:
    show_learned(summary)
    for name in summary["leaks"]:
        say(leak_notice(name), "bold yellow")


def show_learned(summary: dict[str, Any], heading: str = "Chosen from the training rows") -> None:
    """Print the given settings, the chosen settings and the most important columns."""
    settings = {name: it for name, it in summary["settings"].items() if name in _SHOWN and it != "cpu"}
    for title, chosen in [("Settings", False), (heading, True)]:
        names = [name for name in settings if (name in summary["chosen"]) == chosen]
        if names:
            say(f"{title}: " + ", ".join(f"{name} {number(settings[name])}" for name in names))
    shares = summary.get("importances", {})
    if len(shares) > 1 and len(set(shares.values())) == 1:
        say("No column is more important than another")
    elif shares:
        used = [f"{name} {share:.0%}" for name, share in shares.items() if share >= 0.005][:_MOST_COLUMNS]
        rest = f", and {len(shares) - len(used):,} more" * (len(used) < len(shares))
        say(f"Most important columns: {', '.join(used)}{rest}")


def show_classes(classes: list[dict[str, Any]]) -> None:
    if classes:
        say()
        table(["class", "rows"], [list(entry.values()) for entry in classes[:_MOST_CLASSES]], right=[1])
    if len(classes) > _MOST_CLASSES:
        say(f"and {len(classes) - _MOST_CLASSES:,} more")


def show_model(path: str, report: dict[str, Any]) -> None:
    """Print the `report` that `describe_model` gave."""
    kept = counted(report["n_rows"], "prototype" if "prototypes" in report else "training row")
    source = f" from {report['training_file']}" if report["training_file"] else ""
    say(f"{path}: {report['estimator']}, with {kept}{source}", "bold")
    if report["task"]:
        say(f"{report['task'].capitalize()} of {report['target']}")
    show_model_summary(report)
    for note in report.get("notes", []):
        say(note, "bold yellow")
    if shape := report["image_shape"]:
        say(f"Images of {shape[1]} x {shape[0]} pixels")
    elif report["sparse"]:
        features = sum(column["role"] == "feature" for column in report["columns"])
        say(f"Sparse rows of {counted(features, 'feature')}")
    else:
        _show_columns(report["columns"], report.get("importances", {}))
    show_classes(report.get("classes", []))
    if "prototypes" in report:
        _show_prototypes(report)


def _show_columns(columns: list[dict[str, Any]], importances: dict[str, float]) -> None:
    say()
    rows = []
    for position, (name, role, kind, unit) in enumerate(map(dict.values, columns), 1):
        kind = f"{kind} {unit}".strip() if role in ("feature", "target") else ""
        rows.append([position, name, role, kind, f"{importances[name]:.1%}" if name in importances else ""])
    table(["", "column", "role", "type", "importance" if importances else ""], rows, right=[0, 4])


def _show_prototypes(report: dict[str, Any]) -> None:
    by_class: dict[Any, list[Any]] = {}
    for prototype in report["prototypes"]:
        by_class.setdefault(prototype["class"], []).append(prototype["values"])
    each = max(_MOST_PROTOTYPES, _MOST_CLASSES // len(by_class))
    classes = list(by_class)[:_MOST_CLASSES]
    shown = [(label, values) for label in classes for values in by_class[label][:each]]
    if report["image_shape"]:
        from nearkin.cli.pictures import draw

        draw([np.array(values) for _, values in shown], [[str(label)] for label, _ in shown])
    else:
        names = list(report.get("importances") or shown[0][1])[:_MOST_PROTOTYPE_COLUMNS]
        say()
        rows = [[label, *(number(values[name]) for name in names)] for label, values in shown]
        table(["prototype of", *names], rows, right=range(1, len(names) + 1))
    total = counted(len(report["prototypes"]), "prototype")
    say(f"{len(shown):,} of {total}. --json gives all, in full.")
