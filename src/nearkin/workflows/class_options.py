"""Turns `class_weight`, `threshold` and `scoring` into parameters. Each may be text or a Python value."""

import math
from typing import Any

from nearkin.io.dataset import Dataset
from nearkin.io.errors import listed, option, option_given, shown
from nearkin.workflows.options import Learning

# In scikit-learn these look at the class 1 alone.
_ONE_SIDED = ("f1", "precision", "recall", "jaccard")


def vote_options(train: Dataset, learning: Learning) -> dict[str, Any]:
    """Check those of the three that the user gave, and match the classes that they name."""
    options: dict[str, Any] = {}
    if not (learning.class_weight or learning.threshold is not None or learning.scoring):
        return options
    if train.task != "classification" and (learning.class_weight or learning.threshold is not None):
        raise ValueError(
            f"{option('class_weight')} and {option('threshold')} are for classes, but the task on "
            f"{shown(train.target)} is regression. Drop them, or say {option('task', 'classification')}."
        )
    assert train.y is not None
    classes = train.y.unique().sort().to_list() if train.task == "classification" else []
    if learning.class_weight:
        options["class_weight"] = _class_weight(learning.class_weight, classes)
    if learning.threshold is not None:
        options["threshold"] = read_threshold(learning.threshold, classes)
    if learning.scoring:
        if learning.plain and learning.weights != "auto":
            raise ValueError(
                f"{option('scoring')} guides the choice of k and weights, but {option('plain', True)} "
                "chooses nothing."
            )
        options["scoring"] = _scoring(learning.scoring, classes, train.task == "classification")
    return options


def read_threshold(given: Any, classes: list[Any]) -> float | dict[Any, float]:
    """Take 0.2, "0.2", {"sick": 0.2} or "sick=0.2"."""
    pairs = _pairs(given, [str(given)])
    if len(pairs) != 1 or not 0 < pairs[0][1] < 1:
        raise ValueError(
            f"{option('threshold')} is a probability such as 0.2, or CLASS=0.2, not {shown(given)}."
        )
    [(name, share)] = pairs
    return {_class(name, classes, "threshold"): share} if name else share


def _class_weight(given: Any, classes: list[Any]) -> str | dict[Any, float]:
    """Take "balanced", {"sick": 5, "well": 1} or "sick=5,well=1"."""
    if str(given).lower() == "balanced":
        return "balanced"
    pairs = _pairs(given, str(given).split(","))
    if not all(name and 0 < weight < math.inf for name, weight in pairs):
        raise ValueError(
            f"{option('class_weight')} is balanced, or weights above 0 as in sick=5,well=1, not "
            f"{shown(given)}."
        )
    return {_class(name, classes, "class_weight"): weight for name, weight in pairs}


def _pairs(given: Any, texts: list[str]) -> list[tuple[str, float]]:
    """The class names and numbers in a dict, or else in `texts` of the form NAME=NUMBER."""
    pairs = given.items() if isinstance(given, dict) else [text.rpartition("=")[::2] for text in texts]
    return [(str(name), _number(str(value))) for name, value in pairs]


def _scoring(name: str, classes: list[Any], classifying: bool) -> str:
    """Give scikit-learn's name for a score, such as neg_log_loss for log_loss."""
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
        raise ValueError(
            f"{option_given('scoring', name)} is no scikit-learn measure for this task. Try {usual}."
        )
    return name


def _class(name: str, classes: list[Any], keyword: str) -> Any:
    name = name.strip()
    exact = [label for label in classes if name == str(label) or _number(name) == label]
    if found := exact or [label for label in classes if name.casefold() == str(label).casefold()]:
        return found[0]
    raise ValueError(
        f"{option(keyword)}: {shown(name)} is no class of the training rows. They have {listed(classes)}."
    )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
