"""Whether the Auto estimators' confidence holds for queries with missing values, and for the future.

    python -m benchmarks.missing_values DATA/tables [--parts blanked scattered future speed] [--tables wine]

The tables and their splits are those of `benchmarks.tables`. Intervals are for a coverage of 90%. The exit
status is 1 if, with one column blanked, they cover under 85%, or confidence is over 5 points from accuracy.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nearkin
from benchmarks.tables import REGRESSIONS, TARGETS, folds

LEAST_COVERAGE, LARGEST_GAP = 85, 5
Change = Callable[[pd.DataFrame], pd.DataFrame]


def covered(model: Any, X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    lower, upper = model.predict_interval(X).T
    return (lower <= y) & (y <= upper)


def measure(fits: list[tuple[Any, pd.DataFrame, np.ndarray]], change: Change) -> tuple[float, float]:
    """In %, over all test rows: R² and coverage, or accuracy and the mean confidence less that accuracy."""
    scores, checks = [], []
    for model, X, y in fits:
        X = change(X)
        if isinstance(model, nearkin.AutoRegressor):
            scores.extend(1 - (model.predict(X) - y) ** 2 / y.var())
            checks.extend(covered(model, X, y))
        else:
            probabilities = model.predict_proba(X)
            scores.extend(right := model.classes_[probabilities.argmax(axis=1)] == y)
            checks.extend(probabilities.max(axis=1) - right)
    return 100 * float(np.mean(scores)), 100 * float(np.mean(checks))


def blanking(column: str) -> Change:
    return lambda X: X.assign(**{column: X[column].mask(np.ones(len(X), bool))})


def scattering(share: float) -> Change:
    return lambda X: X.mask(np.random.default_rng(0).random(X.shape) < share)


def check_table(folder: Path, table: str, parts: list[str]) -> bool:
    """Print a table's lines, and say whether the limits hold."""
    regression, holds = table in REGRESSIONS, True
    estimator = nearkin.AutoRegressor if regression else nearkin.AutoClassifier
    fits = [(estimator().fit(X, y), X_test, y_test) for X, y, X_test, y_test in folds(folder, table)]
    names = ("R²", "coverage") if regression else ("accuracy", "confidence - accuracy")

    def show(case: str, figures: tuple[float, float]) -> None:
        print(f"{table:20}{case:42}{names[0]} {figures[0]:5.1f}  {names[1]} {figures[1]:5.1f}", flush=True)

    show("as it is", measure(fits, lambda X: X))
    if "blanked" in parts:
        results = {column: measure(fits, blanking(column)) for column in fits[0][1].columns}
        worst = min(results, key=lambda it: results[it][1] if regression else -abs(results[it][1]))
        show(f"worst column blanked: {worst}", results[worst])
        holds = results[worst][1] >= LEAST_COVERAGE if regression else abs(results[worst][1]) <= LARGEST_GAP
    for share in (0.2, 0.6) if "scattered" in parts else ():
        show(f"{share:.0%} of cells blanked", measure(fits, scattering(share)))
    return holds


def histories(seed: int) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    """1,500 rows in the order of their first column. The last 300 are the future."""
    random, days = np.random.default_rng(seed), np.arange(1500)
    steps, x, noise = random.normal(size=(3, len(days)))
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(days)), "x": x})
    yield "random walk", X, steps.cumsum()
    yield "random walk, x and noise", X, steps.cumsum() + 10 * x + 3 * noise
    yield "trend", X, days / 50 + x + noise
    yield "seasons", X, 3 * np.sin(2 * np.pi * days / 365.25) + x + noise
    yield "useless date", X, 3 * x + noise
    yield "number beyond its range", X.assign(day=days / 50 + 0.001), days / 50 + x + noise


def check_future(seeds: int = 30) -> None:
    results: dict[str, list[list[float]]] = {}
    for seed in range(seeds):
        for name, X, y in histories(seed):
            model, future = nearkin.AutoRegressor().fit(X[:1200], y[:1200]), X[1200:]
            inside = covered(model, future, y[1200:])
            widths, usual = (
                np.ptp(model.predict_interval(future), axis=1),
                np.ptp(model.predict_interval(None), axis=1),
            )
            figures = [100 * inside[:30].mean(), 100 * inside.mean(), widths[-30:].mean() / usual.mean()]
            results.setdefault(name, []).append(figures)
    for name, figures in results.items():
        soon, whole, growth = np.mean(figures, axis=0)
        print(f"{name:28}coverage {soon:5.1f} of the next 30, {whole:5.1f} of 300; last widths x{growth:.1f}")


def check_speed(rows: int = 50_000, queries: int = 5000) -> None:
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows + queries, 20)))
    y = X.to_numpy() @ np.linspace(1, 0.2, 20) + random.normal(size=len(X))
    model, X = nearkin.AutoRegressor().fit(X[:rows], y[:rows]), X[rows:]
    for case in (X, X.mask(np.tile(np.arange(20) == 0, (queries, 1))), scattering(0.25)(X)):
        model.predict(case[:2])  # loads the compiled code
        seconds = []
        for method in (model.predict, model.predict_interval, model.predict_interval):
            start = time.perf_counter()
            method(case)
            seconds.append(time.perf_counter() - start)
        gaps = case.isna()
        print(
            f"{len(gaps[gaps.any(axis=1)].drop_duplicates()):5} patterns of missing values: "
            "predict {:.2f} s, first intervals {:.2f} s, later ones {:.2f} s".format(*seconds)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parts = ["blanked", "scattered", "future", "speed"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--tables", nargs="+", choices=TARGETS, default=list(TARGETS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of drift, which blanking is
    tables = options.tables if {"blanked", "scattered"} & set(options.parts) else []
    failed = [table for table in tables if not check_table(options.folder, table, options.parts)]
    if "future" in options.parts:
        check_future()
    if "speed" in options.parts:
        check_speed()
    if failed:
        raise SystemExit(f"Outside the limits: {', '.join(failed)}")


if __name__ == "__main__":
    main()
