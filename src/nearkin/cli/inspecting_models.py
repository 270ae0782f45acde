"""What a model learned."""

from typing import Any

import numpy as np

from nearkin.cli import console
from nearkin.cli.models import Model
from nearkin.cli.presenting import number, show_classes, show_leaks, show_learned
from nearkin.io.errors import counted

_MOST_PROTOTYPES = 3  # of each class
_MOST_SHOWN_CLASSES, _MOST_COLUMNS = 30, 8


def describe_model(model: Model) -> dict[str, Any]:
    estimator, schema = model.estimator, model.schema
    report = {
        "task": schema.task,
        "target": schema.target.name if schema.target else None,
        "training_file": model.file,
        "n_rows": model.fitted.size,
        "image_shape": schema.image_shape,
        **model.summary(),
        "columns": [{"name": c.name, "role": c.role, "kind": c.kind, "unit": c.unit} for c in schema.columns],
    }
    if schema.task == "classification" and model.fitted.outputs == 1:
        counts = model.fitted.class_sizes(weighted=False).tolist()
        classes = [
            {"class": c, "rows": rows} for c, rows in zip(estimator.classes_.tolist(), counts, strict=True)
        ]
        report["classes"] = sorted(classes, key=lambda entry: -entry["rows"])
    if model.fitted.has_prototypes:
        names = schema.feature_names
        report["prototypes"] = [
            {
                "class": label,
                "values": values if schema.image_shape else dict(zip(names, values, strict=True)),
            }
            for label, values in zip(
                estimator.prototype_labels_.tolist(), np.asarray(estimator.prototypes_).tolist(), strict=True
            )
        ]
    return report


def show_model(path: str, report: dict[str, Any]) -> None:
    kept = counted(report["n_rows"], "prototype" if "prototypes" in report else "training row")
    source = f" from {report['training_file']}" if report["training_file"] else ""
    console.say(f"{path}: {report['estimator']}, with {kept}{source}", "bold")
    if report["task"]:
        console.say(f"{report['task'].capitalize()} of {report['target']}")
    show_learned(report)
    show_leaks(report)
    if shape := report["image_shape"]:
        console.say(f"Images of {shape[1]} x {shape[0]} pixels")
    else:
        _show_columns(report["columns"], report.get("importances", {}))
    show_classes(report.get("classes", []))
    if "prototypes" in report:
        _show_prototypes(report)


def _show_columns(columns: list[dict[str, Any]], importances: dict[str, float]) -> None:
    console.say()
    rows = [
        [
            position,
            column["name"],
            column["role"],
            f"{column['kind']} {column['unit']}".strip() if column["role"] in ("feature", "target") else "",
            f"{importances[column['name']]:.1%}" if column["name"] in importances else "",
        ]
        for position, column in enumerate(columns, 1)
    ]
    console.table(["", "column", "role", "type", "importance" if importances else ""], rows, right=[0, 4])


def _show_prototypes(report: dict[str, Any]) -> None:
    by_class: dict[Any, list[Any]] = {}
    for prototype in report["prototypes"]:
        by_class.setdefault(prototype["class"], []).append(prototype["values"])
    each = max(_MOST_PROTOTYPES, _MOST_SHOWN_CLASSES // len(by_class))
    shown = [
        (label, values) for label in list(by_class)[:_MOST_SHOWN_CLASSES] for values in by_class[label][:each]
    ]
    if report["image_shape"]:
        from nearkin.cli.pictures import draw

        draw([np.array(values) for _, values in shown], [[str(label)] for label, _ in shown])
    else:
        names = list(report.get("importances") or shown[0][1])[:_MOST_COLUMNS]
        console.say()
        rows = [[label, *(number(values[name]) for name in names)] for label, values in shown]
        console.table(["prototype of", *names], rows, right=range(1, len(names) + 1))
    console.say(
        f"{len(shown):,} of {counted(len(report['prototypes']), 'prototype')}. --json gives all, in full."
    )
