"""The Auto estimators beside tuned kNN, a random forest and histogram boosting, on 15 public tables.

    python benchmarks/tables.py DATA/tables --peers peers.json [--parts accuracy noise] [--tables wine adult]

Loss is the error in %, or 100 x (1 - R²). A table gives at most 12,000 rows, in 4 folds; above 3,000 rows
only the first fold runs. The score is the geometric mean of (loss + 1) / (tuned kNN's loss + 1).
"""

import argparse
import json
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin

TARGETS = {
    "wine": "class",
    "breast_cancer": "diagnosis",
    "penguins": "species",
    "titanic": "survived",
    "credit_g": "class",
    "adult": "income",
    "mushroom": "class",
    "splice": "Class",
    "letter": "lettr",
    "satellite": "classes",
    "shuttle": "Class",
    "spambase": "type",
    "california_housing": "median_house_value",
    "diamonds": "price",
    "abalone": "rings",
}
REGRESSIONS = ("california_housing", "diamonds", "abalone")
GRID = {"n_neighbors": [1, 3, 5, 9, 15, 31], "weights": ["uniform", "distance"], "p": [1, 2]}
MODELS = ("tuned kNN", "forest", "boosting", "damped boosting", "nearkin")

Fold = tuple[pd.DataFrame, np.ndarray, pd.DataFrame, np.ndarray]


def folds(folder: Path, table: str, change: str = "") -> Iterator[Fold]:
    """Split a table, after a `change`: "noise" columns, "shuffled" targets or "doubled" training rows."""
    frame = pd.read_csv(next(folder.glob(f"{table}.csv*"))).drop(columns="alive", errors="ignore")
    frame = frame.sample(min(len(frame), 12_000), random_state=0).reset_index(drop=True)
    y = frame.pop(TARGETS[table]).to_numpy()
    random = np.random.default_rng(0)
    if change == "noise":
        frame = frame.join(pd.DataFrame(random.normal(size=(len(y), 20))).add_prefix("noise"))
    if change == "shuffled":
        y = random.permutation(y)
    splitter = KFold if table in REGRESSIONS else StratifiedKFold
    splits = list(splitter(4, shuffle=True, random_state=0).split(frame, y))
    for train, test in splits[:1] if len(y) > 3000 else splits:
        rows = np.tile(train, 2) if change == "doubled" else train
        yield frame.iloc[rows], y[rows], frame.iloc[test], y[test]


def make_model(name: str, regression: bool) -> Any:
    kind = "Regressor" if regression else "Classifier"
    if name == "nearkin":
        return getattr(nearkin, f"Auto{kind}")()
    boosting = getattr(ensemble, f"HistGradientBoosting{kind}")
    peer = {
        "tuned kNN": GridSearchCV(getattr(neighbors, f"KNeighbors{kind}")(n_jobs=-1), GRID),
        "forest": getattr(ensemble, f"RandomForest{kind}")(random_state=0, n_jobs=-1),
        "boosting": boosting(random_state=0),
        # At its defaults, boosting diverges on classes of a few rows, as in shuttle.
        "damped boosting": boosting(random_state=0, l2_regularization=1),
    }[name]
    encode = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(encode, peer)


def measure(folder: Path, table: str, name: str, change: str) -> dict[str, Any]:
    """Give each held-out row's loss, the mean log loss, and the seconds spent in fitting."""
    losses, log_losses, wall, cpu = [], [], 0.0, 0.0
    for X, y, X_test, y_test in folds(folder, table, change):
        model = make_model(name, table in REGRESSIONS)
        wall, cpu = wall - time.perf_counter(), cpu - time.process_time()
        model.fit(X, y)
        wall, cpu = wall + time.perf_counter(), cpu + time.process_time()
        if table in REGRESSIONS:
            losses.extend(100 * (model.predict(X_test) - y_test) ** 2 / y_test.var())
        else:
            losses.extend(100.0 * (model.predict(X_test) != y_test))
            known = np.isin(y_test, model.classes_)
            shares = model.predict_proba(X_test)[known]
            log_losses.append(log_loss(y_test[known], shares, labels=model.classes_))
    return {"losses": losses, "log loss": np.mean(log_losses or np.nan), "wall": wall, "cpu": cpu}


class Bench:
    def __init__(self, folder: Path, tables: list[str], peers: Path | None) -> None:
        self.folder, self.tables, self.peers = folder, tables, peers
        self.kept = json.loads(peers.read_text()) if peers and peers.exists() else {}
        self.ours: dict[str, Any] = {}

    def remember(self, name: str, key: str, run: Callable[[], Any]) -> Any:
        """Run ours once a process, and a peer once a `--peers` file."""
        store, key = self.ours if name == "nearkin" else self.kept, f"{name}/{key}"
        if key not in store:
            store[key] = run()
            if self.peers and store is self.kept:
                self.peers.write_text(json.dumps(store))
        return store[key]

    def result(self, table: str, name: str, change: str = "") -> dict[str, Any]:
        return self.remember(name, f"{table}/{change}", lambda: measure(self.folder, table, name, change))

    def column(self, name: str, field: str = "losses", change: str = "") -> pd.Series:
        return pd.Series({table: np.mean(self.result(table, name, change)[field]) for table in self.tables})


def show(title: str, figures: pd.DataFrame) -> None:
    print(f"\n{title}\n{figures.to_string(float_format='{:.3f}'.format)}", flush=True)


def accuracy(bench: Bench) -> None:
    losses = pd.DataFrame({name: bench.column(name) for name in MODELS})
    scores = np.exp(np.log((losses + 1).div(losses["tuned kNN"] + 1, axis=0)).mean())
    for table in bench.tables:
        gaps = np.subtract(*(bench.result(table, name)["losses"] for name in ("nearkin", "tuned kNN")))
        losses.loc[table, "limit"] = losses.loc[table, "tuned kNN"] + max(
            1, 2 * gaps.std() / len(gaps) ** 0.5
        )
    losses.loc["score"] = scores
    show("Loss (the limit is tuned kNN's plus 1 point or two standard errors)", losses)
    log_losses = pd.DataFrame({name: bench.column(name, "log loss") for name in MODELS}).dropna()
    show("Log loss", pd.concat([log_losses, log_losses.mean().to_frame("mean").T]))
    for clock in ("wall", "cpu"):
        seconds = pd.DataFrame({name: bench.column(name, clock) for name in MODELS})
        show(f"Seconds of fitting ({clock})", pd.concat([seconds, seconds.sum().to_frame("sum").T]))


def rise(bench: Bench, change: str, names: tuple[str, ...]) -> pd.DataFrame:
    rises = pd.DataFrame({name: bench.column(name, change=change) - bench.column(name) for name in names})
    return pd.concat([rises, rises.mean().to_frame("mean").T])


def noise(bench: Bench) -> None:
    show("Loss added by 20 noise columns", rise(bench, "noise", ("tuned kNN", "nearkin")))


def doubled(bench: Bench) -> None:
    show("Loss added by doubling every training row", rise(bench, "doubled", ("nearkin",)))


def shuffled(bench: Bench) -> None:
    losses = bench.column("nearkin", change="shuffled").to_frame("nearkin")
    for table in bench.tables:
        y = pd.Series(np.concatenate([fold[3] for fold in folds(bench.folder, table, "shuffled")]))
        losses.loc[table, "chance"] = 100 if table in REGRESSIONS else 100 - 100 * y.value_counts(True).max()
    show("Loss with shuffled targets", losses)


def intervals(bench: Bench) -> None:
    covered, everything = {}, []
    for table in (table for table in bench.tables if table in REGRESSIONS):
        for X, y, X_test, y_test in folds(bench.folder, table):
            model = nearkin.AutoRegressor().fit(X, y)
            low, high = model.predict_interval(X_test, 0.9).T
            inside = ((low <= y_test) & (y_test <= high))[np.argsort(model.predict(X_test))]
            covered[table] = [100 * part.mean() for part in (inside, *np.array_split(inside, 5))]
            everything.extend(inside)
    figures = pd.DataFrame(covered, index=["all", *(f"fifth {n}" for n in range(1, 6))]).T
    figures.loc["pooled", "all"] = 100 * np.mean(everything)
    show("Coverage of 90% intervals, by fifth of the predictions", figures)


def fit_a_million(name: str) -> dict[str, float]:
    random = np.random.default_rng(0)
    X = random.normal(size=(1_010_000, 20))
    y = (
        X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:8].sum(axis=1) / 2 + random.normal(size=len(X)) / 2
        > 0
    )
    model = make_model(name, regression=False)
    # Trees are grown independently, so the default 100 take ten times as long.
    model = model if name == "nearkin" else model[-1].set_params(n_estimators=10)
    start = time.perf_counter()
    model.fit(X[10_000:], y[10_000:])
    seconds = time.perf_counter() - start
    loss = 100 - 100 * model.score(X[:10_000], y[:10_000])
    return {
        "seconds": seconds,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        "loss": loss,
    }


def million(bench: Bench) -> None:
    def in_a_new_process(name: str) -> dict[str, float]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(fit_a_million, (name,))

    figures = {
        name: bench.remember(name, "million", lambda name=name: in_a_new_process(name))
        for name in ("nearkin", "forest")
    }
    show("Fitting a million generated rows of 20 columns (a forest of 10 trees)", pd.DataFrame(figures))


def run_parts(description: str, *functions) -> None:
    """Run those that the command line names, each on the same tables and peers."""
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder that holds wine.csv and the other tables")
    parser.add_argument("--peers", type=Path, help="a JSON file that keeps the peers' results between runs")
    parser.add_argument("--tables", nargs="+", choices=TARGETS, default=list(TARGETS), metavar="TABLE")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    nearkin.AutoClassifier().fit(*next(folds(arguments.folder, "penguins"))[:2])  # compile before timing
    bench = Bench(arguments.folder, arguments.tables, arguments.peers)
    for name in arguments.parts:
        parts[name](bench)


if __name__ == "__main__":
    run_parts(__doc__, accuracy, noise, doubled, shuffled, intervals, million)
