"""What a model learned."""

from typing import Any

import numpy as np

from nearkin.cli import console, models
from nearkin.cli.presenting import number, show_classes, show_model_summary
from nearkin.io.errors import counted

_MOST_PROTOTYPES = 3  # of each class
_MOST_SHOWN_CLASSES, _MOST_COLUMNS = 30, 8


def inspect_model(path: str, as_json: bool) -> None:
    model = models.load(path)
    estimator, schema = model.estimator, model.schema
    report = {
        "task": schema.task,
        "target": schema.target.name if schema.target else None,
        "training_file": model.file,
        "n_rows": model.fitted.size,
        "image_shape": schema.image_shape,
        "sparse": schema.sparse,
        **model.summary(),
        "columns": [{"name": c.name, "role": c.role, "kind": c.kind, "unit": c.unit} for c in schema.columns],
    }
    if schema.task == "classification" and model.fitted.outputs == 1:
        sizes = model.fitted.class_sizes(weighted=False).tolist()
        pairs = sorted(zip(estimator.classes_.tolist(), sizes, strict=True), key=lambda pair: -pair[1])
        report["classes"] = [{"class": label, "rows": size} for label, size in pairs]
    if model.fitted.has_prototypes:
        rows, labels = estimator.prototypes_.tolist(), estimator.prototype_labels_.tolist()
        if not schema.image_shape:
            rows = [dict(zip(schema.feature_names, values, strict=True)) for values in rows]
        report["prototypes"] = [{"class": it, "values": row} for it, row in zip(labels, rows, strict=True)]
    if as_json:
        console.print_json(report)
    else:
        _show_model(path, report)


def _show_model(path: str, report: dict[str, Any]) -> None:
    kept = counted(report["n_rows"], "prototype" if "prototypes" in report else "training row")
    source = f" from {report['training_file']}" if report["training_file"] else ""
    console.say(f"{path}: {report['estimator']}, with {kept}{source}", "bold")
    if report["task"]:
        console.say(f"{report['task'].capitalize()} of {report['target']}")
    show_model_summary(report)
    if shape := report["image_shape"]:
        console.say(f"Images of {shape[1]} x {shape[0]} pixels")
    elif report["sparse"]:
        features = sum(column["role"] == "feature" for column in report["columns"])
        console.say(f"Sparse rows of {counted(features, 'feature')}")
    else:
        _show_columns(report["columns"], report.get("importances", {}))
    show_classes(report.get("classes", []))
    if "prototypes" in report:
        _show_prototypes(report)


def _show_columns(columns: list[dict[str, Any]], importances: dict[str, float]) -> None:
    console.say()
    rows = []
    for position, (name, role, kind, unit) in enumerate(map(dict.values, columns), 1):
        kind = f"{kind} {unit}".strip() if role in ("feature", "target") else ""
        rows.append([position, name, role, kind, f"{importances[name]:.1%}" if name in importances else ""])
    console.table(["", "column", "role", "type", "importance" if importances else ""], rows, right=[0, 4])


def _show_prototypes(report: dict[str, Any]) -> None:
    by_class: dict[Any, list[Any]] = {}
    for prototype in report["prototypes"]:
        by_class.setdefault(prototype["class"], []).append(prototype["values"])
    each = max(_MOST_PROTOTYPES, _MOST_SHOWN_CLASSES // len(by_class))
    classes = list(by_class)[:_MOST_SHOWN_CLASSES]
    shown = [(label, values) for label in classes for values in by_class[label][:each]]
    if report["image_shape"]:
        from nearkin.cli.pictures import draw

        draw([np.array(values) for _, values in shown], [[str(label)] for label, _ in shown])
    else:
        names = list(report.get("importances") or shown[0][1])[:_MOST_COLUMNS]
        console.say()
        rows = [[label, *(number(values[name]) for name in names)] for label, values in shown]
        console.table(["prototype of", *names], rows, right=range(1, len(names) + 1))
    total = counted(len(report["prototypes"]), "prototype")
    console.say(f"{len(shown):,} of {total}. --json gives all, in full.")
