"""The figures of a result, under their names in the JSON."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from nearkin.cli.evaluating.trials import Tried, alike
from nearkin.learning import assessment


def of_values(true: pl.Series, predicted: pl.Series) -> dict[str, Any]:
    truth, guesses = true.to_numpy().astype(np.float64), predicted.to_numpy()
    errors = np.abs(guesses - truth)
    rmse = float(np.sqrt(np.mean(errors**2)))
    return {"rmse": rmse, "mae": float(errors.mean()), "r2": assessment.r2(truth, guesses)}


def of_classes(true: pl.Series, predicted: pl.Series) -> dict[str, Any]:
    """The confusion matrix is given by its cells that are not zero, since classes can be thousands."""
    pairs = pl.DataFrame({"true": true, "predicted": predicted})
    cells = pairs.group_by(pl.all()).len("rows").sort(pl.all()).to_dicts()
    sizes: Counter[Any] = Counter()
    for cell in cells:
        sizes[cell["true"]] += cell["rows"]
    found = {cell["true"]: cell["rows"] for cell in cells if cell["true"] == cell["predicted"]}
    classes = [{"class": it, "rows": rows, "recall": found.get(it, 0) / rows} for it, rows in sizes.items()]
    errors = len(true) - sum(found.values())
    return {
        "errors": errors,
        "accuracy": 1 - errors / len(true),
        "balanced_accuracy": sum(entry["recall"] for entry in classes) / len(classes),
        "classes": classes,
        "confusion": cells,
    }


def in_context(
    trials: list[Tried], true: pl.Series, predicted: pl.Series, groups: np.ndarray | None
) -> dict[str, Any]:
    """What the headline score must be read beside."""
    sizes = [len(tried.test) for tried in trials]
    trivial = np.repeat([tried.trivial for tried in trials], sizes)
    fresh = ~np.concatenate([tried.repeated for tried in trials])
    result: dict[str, Any] = {}
    if trials[0].model.schema.task == "regression":
        truth = true.to_numpy().astype(np.float64)
        result["interval"] = assessment.r2_interval(truth, predicted.to_numpy(), groups)
        result["baseline"] = of_values(true, pl.Series(trivial))
        rest = of_values(true.filter(fresh), predicted.filter(fresh)) if fresh.any() else {}
    else:
        right, (_, guessed) = (true == predicted).to_numpy(), alike(true, trivial)
        chances, priors = np.hstack([tried.chances for tried in trials])
        result["interval"] = assessment.accuracy_interval(right, groups)
        result["log_loss"] = assessment.log_loss(chances)
        result["baseline"] = {
            "class": guessed[0] if guessed.n_unique() == 1 else None,
            "accuracy": float((true == guessed).to_numpy().mean()),
            "log_loss": assessment.log_loss(priors),
        }
        rest = {"accuracy": float(right[fresh].mean())} if fresh.any() else {}
    result["repeats"] = {"rows": int((~fresh).sum()), "without": rest or None}
    if trials[0].scoring is not None:
        value = np.average([tried.scoring or 0.0 for tried in trials], weights=sizes)
        result["scoring"] = {"name": trials[0].model.estimator.scoring, "value": float(value)}
    return result
