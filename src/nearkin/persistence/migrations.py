"""Brings the content of an older model file to the present format, one version at a time.

A step works on records and plain values, never on classes, so it stays right however the code changes.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.persistence.codec import Record
from nearkin.persistence.container import FORMAT

Content = dict[str, Any]

_ONE_MEMBER = {"fold_curves": None, "is_ensemble": False}  # a learned space of format 1


def migrate(content: Content, version: int) -> Content:
    for older in range(version, FORMAT):
        content = _STEPS[older](content)
    return content


def _from_format_1(content: Content) -> Content:
    """Format 1 held an estimator's attributes in one record. Format 2 sorts them into its parts."""
    kind, old = content["estimator"].kind, content["estimator"].fields
    params = {name: value for name, value in old.items() if name == name.strip("_")}
    if kind.startswith("Auto"):
        params |= {"free_text": None, "embed": None}
    findings = [
        "leaks_",
        "n_copies_",
        "n_unlabelled_",
        "prototype_labels_",
        "prototype_counts_",
        "prototype_rows_",
    ]
    if "prototypes_" in old:
        findings += ["n_samples_fit_", "ignored_columns_"]
    if "_masses" in old:  # a density
        findings += ["bandwidth_", "n_neighbors_"]
    parts = {
        "encoder": _encoder_1(kind, old),
        "index": _index_1(old["_index"]),
        "targets": _targets_1(old),
        "vote": _vote_1(old),
        "findings": {name: old[name] for name in findings if name in old},
    }
    return {
        "model": Record(kind, params | parts),
        "origin": content["origin"] and _origin_1(content["origin"]),
    }


def _origin_1(origin: Content) -> Content:
    """Format 1 kept no groups, and did not list the ids that the user had named.

    It marked a named id as `keeps_na`. But it also marked two-letter codes, and the categories that Parquet
    and ARFF files declare, so those count as guesses.
    """
    ids, named = origin["ids"], []
    if not re.search(r"\.(parquet|parq|pq|arff)\b", origin["file"] or "", re.I):
        marked = [it["name"] for it in origin["schema"]["columns"] if it["name"] in ids and it["keeps_na"]]
        named = [name for name in marked if not _may_be_codes(ids[name])]
    return {"named_ids": named, "grouping": None} | origin


def _may_be_codes(ids: np.ndarray) -> bool:
    return sum(len(it or "") == 2 and not it.isdecimal() for it in ids.tolist()) > len(ids) / 2


def _encoder_1(kind: str, old: Content) -> Record:
    columns = {"owner": kind, "width": old["n_features_in_"], "names": old.get("feature_names_in_")}
    fields: Content = {"columns": Record("columns", columns)}
    if intake := old.get("_intake") or ("_input" in old and old["_input"].fields.get("intake")):
        intake.fields["white_level"] = None
    if table := old.get("_table") or ("_input" in old and old["_input"].fields.get("heading")):
        table.fields.update(formats=(), axes={})
    if "_intake" in old:
        return Record("image encoder", fields | {"intake": old["_intake"]})
    if "_input" in old:
        if (space := old["_input"].fields.get("space")) and space.kind == "learned space":
            space.fields.update(_ONE_MEMBER)
        names = {"input": "_input", "axes": "_axes", "prototypes": "prototypes_"}
        return Record("prototype encoder", fields | _renamed(old, names))
    if "_masses" in old:
        rest = {"metric": old["metric"], "metric_params": old["metric_params"] or {}, "algorithm": "brute"}
        return Record("matrix encoder", fields | rest | {"scaling": None, "unscaled": None})
    fields |= _renamed(old, {"metric": "effective_metric_", "metric_params": "effective_metric_params_"})
    if "_table" not in old:
        names = {"algorithm": "_fit_method", "scaling": "_scaling", "unscaled": "_unscaled"}
        return Record("matrix encoder", fields | _renamed(old, names))
    names = {
        "table": "_table",
        "space": "_space",
        "scale": "scale_",
        "ignored": "ignored_columns_",
        "importances": "feature_importances_",
        "weight_unit": "_mass_unit",
    }
    if old["_space"].kind == "learned space":
        old["_space"].fields.update(_ONE_MEMBER)
    fields |= {"folds": None, "unknown_columns": None, "blocks": (), "picture_model": None}
    return Record("table encoder", fields | _renamed(old, names))


def _index_1(index: Record) -> Any:
    if index.kind == "image index":
        return Record("image index", index.fields | {"hubness": index.fields["crowding"]})
    return index.fields["rows"]


def _targets_1(old: Content) -> Record:
    if voters := old.get("_voters"):
        names = {"values": "targets", "class_weights": "class_weights", "sample_weights": "masses"}
        encoded = _renamed(voters.fields, names)
    else:
        no_outputs = np.empty((0, old["_index"].fields["rows"].shape[0]))
        encoded = {"values": no_outputs, "class_weights": None, "sample_weights": old.get("_masses")}
    is_2d, classes = old.get("outputs_2d_", old.get("_targets_2d", False)), old.get("classes_")
    fields = {
        "encoded": Record("encoded targets", encoded),
        "classes": classes if is_2d or classes is None else [classes],
        "is_2d": is_2d,
        "groups": old.get("_groups"),
        "row_labels": None,
    }
    return Record("targets", fields)


def _vote_1(old: Content) -> Record:
    if temperature := old.get("_tempering"):
        temperature = Record(
            "temperature", _renamed(temperature.fields, {"power": "power", "smoothing": "doubt"})
        )
    k, name, bandwidth = None, "uniform", None
    if "_voters" in old and "radius" not in old:
        k, name, bandwidth = old["n_neighbors_"], old["weights_"], old["bandwidth_"]
    if calibration := old["_calibration"] if "_targets_2d" in old else old.get("_calibration"):
        calibration[0].fields["weighting"].fields["members"] = 1
    fields = {
        "k": k,
        "weighting": Record("weighting", {"name": name, "bandwidth": bandwidth, "members": 1}),
        "best_score": old.get("best_score_"),
        "cv_results": old.get("cv_results_"),
        "temperature": temperature,
        "calibration": calibration,
        "outlier_labels": old.get("outlier_label_"),
    }
    return Record("vote", fields)


def _renamed(old: Content, names: dict[str, str]) -> Content:
    return {new: old[name] for new, name in names.items()}


# Each takes the content of a file of this format, and gives that of the next.
_STEPS: dict[int, Callable[[Content], Content]] = {1: _from_format_1}
