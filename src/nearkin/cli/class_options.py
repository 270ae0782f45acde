"""`--class-weight`, `--threshold` and `--scoring`, as parameters of an estimator."""

import math
from typing import Any

from nearkin.cli.options import Learning
from nearkin.io.dataset import Dataset
from nearkin.io.errors import listed, shown

# In scikit-learn these look at the class 1 alone.
_ONE_SIDED = ("f1", "precision", "recall", "jaccard")


def vote_options(train: Dataset, learning: Learning) -> dict[str, Any]:
    """Those of the three that the user gave."""
    options: dict[str, Any] = {}
    if not (learning.class_weight or learning.threshold or learning.scoring):
        return options
    if train.task != "classification" and (learning.class_weight or learning.threshold):
        raise ValueError(
            f"--class-weight and --threshold are for classes, but the task on {shown(train.target)} is "
            "regression. Drop them, or say --task classification."
        )
    assert train.y is not None
    classes = train.y.unique().sort().to_list() if train.task == "classification" else []
    if learning.class_weight:
        options["class_weight"] = _class_weight(learning.class_weight, classes)
    if learning.threshold:
        options["threshold"] = threshold(learning.threshold, classes)
    if learning.scoring:
        if learning.plain and learning.weights != "auto":
            raise ValueError("--scoring guides the choice of k and weights, but --plain chooses nothing.")
        options["scoring"] = _scoring(learning.scoring, classes, train.task == "classification")
    return options


def threshold(text: str, classes: list[Any]) -> float | dict[Any, float]:
    name, _, share = text.rpartition("=")
    if not 0 < (value := _number(share)) < 1:
        raise ValueError(f"--threshold is a probability such as 0.2, or CLASS=0.2, not {shown(text)}.")
    return {_class(name, classes, "--threshold"): value} if name else value


def _class_weight(text: str, classes: list[Any]) -> str | dict[Any, float]:
    if text.lower() == "balanced":
        return "balanced"
    weights = {}
    for pair in text.split(","):
        name, _, weight = pair.rpartition("=")
        if not name or not 0 < _number(weight) < math.inf:
            raise ValueError(
                f"--class-weight is balanced, or weights above 0 as in sick=5,well=1, not {shown(text)}."
            )
        weights[_class(name, classes, "--class-weight")] = _number(weight)
    return weights


def _scoring(name: str, classes: list[Any], classifying: bool) -> str:
    from sklearn.metrics import get_scorer_names

    names = get_scorer_names()
    name = name.replace("-", "_")
    name = f"neg_{name}" if f"neg_{name}" in names else name
    if name in _ONE_SIDED and (len(classes) != 2 or 1 not in classes):
        name += "_macro"
    if name == "roc_auc" and len(classes) > 2:
        name += "_ovr"
    of_values = any(word in name for word in ("error", "r2", "variance", "deviance"))
    if name not in names or of_values == classifying:
        usual = "balanced_accuracy, f1, roc_auc or log_loss" if classifying else "r2 or mean_absolute_error"
        raise ValueError(f"--scoring {shown(name)} is no scikit-learn measure for this task. Try {usual}.")
    return name


def _class(name: str, classes: list[Any], option: str) -> Any:
    name = name.strip()
    exact = [label for label in classes if name == str(label) or _number(name) == label]
    if found := exact or [label for label in classes if name.casefold() == str(label).casefold()]:
        return found[0]
    raise ValueError(
        f"{option}: {shown(name)} is no class of the training rows. They have {listed(classes)}."
    )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
