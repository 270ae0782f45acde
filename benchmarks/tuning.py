"""Times the choice of k and weights on letter's first 16,000 rows, beside scikit-learn's grid search."""

import argparse
import os
import time
import timeit
from pathlib import Path

import pandas as pd
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV

import nearkin

GRID = {"n_neighbors": range(1, 21), "weights": ["uniform", "distance"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="time only nearkin")
    options = parser.parse_args()
    table = pd.read_csv(Path(os.environ["NEARKIN_DATA"]) / "tables" / "letter.csv")
    labels, _ = pd.factorize(table.pop("lettr"), sort=True)  # scikit-learn is faster on numbers than on text
    rows = table.to_numpy(float)
    train, test = (rows[:16_000], labels[:16_000]), (rows[16_000:], labels[16_000:])

    model = nearkin.KNeighborsClassifier("auto", weights="auto").fit(*train)  # compiles
    ours = min(timeit.repeat(lambda: model.fit(*train), number=1, repeat=7))
    print("| | Seconds | Candidates | Choice | Test accuracy | Ratio |\n|---|--:|--:|---|--:|--:|")
    choice, tried = f"k={model.n_neighbors_}, {model.weights_}", len(model.cv_results_["params"])
    print(f"| nearkin | {ours:.3f} | {tried} | {choice} | {model.score(*test):.2%} | |")
    for jobs in () if options.no_peer else (None, -1):
        start = time.perf_counter()
        search = GridSearchCV(neighbors.KNeighborsClassifier(), GRID, cv=5, n_jobs=jobs).fit(*train)
        seconds = time.perf_counter() - start
        choice = "k={n_neighbors}, {weights}".format(**search.best_params_)
        print(
            f"| GridSearchCV(n_jobs={jobs}) | {seconds:.1f} | {len(search.cv_results_['params'])} | {choice} "
            f"| {search.score(*test):.2%} | {seconds / ours:.0f}x |",
            flush=True,
        )


if __name__ == "__main__":
    main()
