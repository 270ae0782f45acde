"""The Auto estimators beside CatBoost, both at their defaults and on one thread, on tables from R packages.

    python -m benchmarks.against_catboost --peers catboost.json [--held-out]

Loss is 100 x (1 - R²), for classes on the one-hot target. A table is cut into four folds, of which as many
run as it takes to test 1,000 rows. The score is the geometric mean of (loss + 1) / (CatBoost's loss + 1).
"""

import argparse
import json
import math
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nearkin
from benchmarks.r_tables import CLASSIFICATIONS, DEVELOPMENT, HELD_OUT, load

FOLDS, TESTED_ROWS = 4, 1000


def auto(X: pd.DataFrame, classifying: bool) -> tuple[Any, pd.DataFrame]:
    return (nearkin.AutoClassifier if classifying else nearkin.AutoRegressor)(n_jobs=1), X


def catboost(X: pd.DataFrame, classifying: bool) -> tuple[Any, pd.DataFrame]:
    from catboost import CatBoostClassifier, CatBoostRegressor

    texts = list(X.select_dtypes(exclude=["number", "bool"]))
    make = CatBoostClassifier if classifying else CatBoostRegressor
    model = make(cat_features=texts, thread_count=1, verbose=False, allow_writing_files=False)
    return model, X.fillna(dict.fromkeys(texts, "missing"))


def measure(name: str, prepare: Callable[[pd.DataFrame, bool], tuple[Any, pd.DataFrame]]) -> dict[str, float]:
    """Give the loss on a table, and the mean CPU time of a fit."""
    (X, y), classifying = load(name), name in CLASSIFICATIONS
    classes = np.unique(y)
    truth = 1.0 * (y[:, None] == classes) if classifying else y[:, None]
    answers, folds, seconds = np.zeros(truth.shape), np.arange(len(y)) % FOLDS, []
    for fold in range(min(FOLDS, math.ceil(FOLDS * TESTED_ROWS / len(y)))):
        (model, rows), test = prepare(X, classifying), folds == fold
        start = time.process_time()
        model.fit(rows[~test], y[~test])
        seconds.append(time.process_time() - start)
        if classifying:
            answers[np.ix_(test, np.searchsorted(classes, model.classes_))] = model.predict_proba(rows[test])
        else:
            answers[test, 0] = model.predict(rows[test])
    tested = folds < len(seconds)
    error = np.square(answers - truth)[tested].mean(axis=0).sum()
    return {"loss": 100 * error / truth[tested].var(axis=0).sum(), "seconds": np.mean(seconds)}


def peer_results(names: list[str], path: Path | None) -> dict[str, dict[str, float]]:
    kept = json.loads(path.read_text()) if path and path.exists() else {}
    for name in names:
        if name not in kept:
            kept[name] = measure(name, catboost)
            if path:
                path.write_text(json.dumps(kept))
    return {name: kept[name] for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", type=Path, help="a JSON file that keeps CatBoost's results between runs")
    parser.add_argument("--held-out", action="store_true", help="run the tables that no choice may look at")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    names = HELD_OUT if arguments.held_out else DEVELOPMENT
    theirs = pd.DataFrame(peer_results(names, arguments.peers)).T
    for name in (DEVELOPMENT[0], DEVELOPMENT[-1]):  # compile before timing
        measure(name, auto)
    ours = pd.DataFrame({name: measure(name, auto) for name in names}).T
    ratios = (ours["loss"] + 1) / (theirs["loss"] + 1)
    figures = ours.join(theirs.add_prefix("CatBoost ")).assign(ratio=ratios).sort_values("ratio")
    print(figures.to_string(float_format="{:.3f}".format))
    print(
        f"\nScore {np.exp(np.log(ratios).mean()):.3f}, ahead on {(ratios < 1).sum()} of {len(names)} tables, "
        f"in {ours['seconds'].sum() / theirs['seconds'].sum():.2f} of CatBoost's CPU time "
        f"({(ours['seconds'] / theirs['seconds']).max():.2f} at most)."
    )


if __name__ == "__main__":
    main()
