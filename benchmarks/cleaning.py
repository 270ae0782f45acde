"""Imputation and the search for odd rows, against their peers, on mixed tables.

    python -m benchmarks.cleaning [impute] [odd] [large] [--held-out] [--tables NAME ...]

Times are CPU seconds. The forests take minutes, so their results are kept in the folder NEARKIN_BENCH_CACHE.
"""

import argparse
import os
import time
import warnings

import joblib
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import average_precision_score
from sklearn.neighbors import LocalOutlierFactor

import nearkin
from benchmarks import cleaning_sets
from nearkin.predictors.cleaning.odd_cells import find_odd_cells
from nearkin.tables.reading import read_table

BLANKED, SWAPPED = 0.15, 0.02
UNITS, WRONG_CELLS = (1000, 0.001, 100, 0.01), 4
FOREST_ROUNDS = 10


def is_number(column):
    return column.dtype.kind in "iuf"


def mean_or_mode(frame):
    return frame.fillna({name: it.mean() if is_number(it) else it.mode()[0] for name, it in frame.items()})


def losses(truth, filled, blanks):
    """For each column's blanked cells: the squared error, or the share of categories that differ."""
    pairs = ((truth[name][blanks[name]], filled[name][blanks[name]]) for name in truth)
    return np.array([((a - b) ** 2).mean() if is_number(a) else (a != b).mean() for a, b in pairs])


def iterated_forests(frame):
    """MissForest: 100 trees for each column in turn, until the changes stop shrinking."""
    missing, filled, change = frame.isna(), mean_or_mode(frame), np.inf
    for _ in range(FOREST_ROUNDS):
        before = filled.copy()
        for name in missing.sum().sort_values().loc[lambda counts: counts > 0].index:
            X, gaps = pd.get_dummies(filled.drop(columns=name)).to_numpy(np.float32), missing[name]
            if is_number(frame[name]):
                forest = RandomForestRegressor(max_features=1 / 3, min_samples_split=6, random_state=0)
            else:
                forest = RandomForestClassifier(random_state=0)
            filled.loc[gaps, name] = forest.fit(X[~gaps], filled[name][~gaps]).predict(X[gaps])
        scales = [it.var() if is_number(it) else 1 for _, it in frame.items()]
        last, change = change, np.nansum(losses(before, filled, missing) / scales)
        if change >= last:
            return before
    return filled


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def blanked(name):
    """Give a table, the same with cells blanked, and the mask of those cells."""
    truth = cleaning_sets.load(name)[0]
    truth = truth.astype({name: "str" for name in truth if not is_number(truth[name])})
    blanks = truth.notna() & (np.random.default_rng(0).random(truth.shape) < BLANKED)
    return truth, truth.mask(blanks), blanks


def relative_loss(truth, filled, blanks):
    """The mean over the columns of the loss over that of the mean or mode."""
    plain = losses(truth, mean_or_mode(truth.mask(blanks)), blanks)
    return np.mean(losses(truth, filled, blanks)[plain > 0] / plain[plain > 0])


@joblib.Memory(os.environ.get("NEARKIN_BENCH_CACHE"), verbose=0).cache
def forests_on(name):
    truth, frame, blanks = blanked(name)
    filled, seconds = timed(iterated_forests, frame)
    return relative_loss(truth, filled, blanks), seconds


def impute(name):
    truth, frame, blanks = blanked(name)
    filled, seconds = timed(nearkin.impute, frame)
    loss, (their_loss, their_seconds) = relative_loss(truth, filled, blanks), forests_on(name)
    return {"loss": loss, "forests": their_loss, "seconds": seconds, "forests' seconds": their_seconds}


def with_swaps(frame, random):
    """Give some rows two cells of other rows, which differ from their own. Also gives a mask of those."""
    spoiled, odd = frame.copy(), random.permutation(len(frame)) < round(SWAPPED * len(frame))
    for row in np.flatnonzero(odd):
        for name in random.choice(frame.columns, 2, replace=False):
            others = frame[name][frame[name] != frame.at[row, name]].dropna()
            spoiled.at[row, name] = others.iloc[random.integers(len(others))]
    return spoiled, odd


def with_wrong_units(frame, random):
    """Multiply a few measurements by one of UNITS. Also gives their rows and columns."""
    measured = [name for name, it in frame.items() if is_number(it) and it.nunique() > 20]
    spoiled, cells = frame.astype(dict.fromkeys(measured, float)), {}
    for unit in random.permutation(UNITS)[: min(WRONG_CELLS, len(frame) // 150)]:
        name = random.choice(measured)
        row = random.choice(np.flatnonzero(frame[name].abs() > 0))
        spoiled.at[row, name] *= unit
        cells[row] = frame.columns.get_loc(name)
    return spoiled, np.array(list(cells)), np.array(list(cells.values()))


def local_outlier_factors(frame):
    filled = mean_or_mode(frame)
    for name, column in filled.items():
        if is_number(column):
            filled[name] = (column - column.mean()) / column.std()
    return -LocalOutlierFactor().fit(pd.get_dummies(filled).to_numpy(float)).negative_outlier_factor_


def odd(name, repeats=2):
    frame, random, results = cleaning_sets.load(name)[0], np.random.default_rng(0), []
    for _ in range(repeats):
        spoiled, is_odd = with_swaps(frame, random)
        swapped = find_odd_cells(read_table(spoiled))
        mistyped, rows, columns = with_wrong_units(frame, random)
        found = find_odd_cells(read_table(mistyped))
        on_top = found.scores[rows] >= np.quantile(found.scores, 0.99)
        results.append(
            {
                "precision": average_precision_score(is_odd, swapped.scores),
                "LOF": average_precision_score(is_odd, local_outlier_factors(spoiled)),
                "swaps flagged": swapped.flagged[is_odd].mean(),
                "unit in top 1%": on_top.mean(),
                "and named": (on_top & (found.columns[rows] == columns)).mean(),
                "unit flagged": found.flagged[rows].mean(),
            }
        )
    return {
        **pd.DataFrame(results).mean(),
        "% of clean": 100 * find_odd_cells(read_table(frame)).flagged.mean(),
    }


def large():
    """100,000 rows of 14 numbers and 6 categories, which follow from 5 hidden causes."""
    random = np.random.default_rng(0)
    values = np.tanh(random.normal(size=(100_000, 5)) @ random.normal(size=(5, 20)) / 2)
    frame = pd.DataFrame(values + 0.1 * random.normal(size=values.shape)).add_prefix("x")
    for name in frame.columns[14:]:
        frame[name] = pd.qcut(frame[name], 6, list("abcdef"))
    spoiled, is_odd = with_swaps(frame, random)
    start = time.perf_counter()
    found, seconds = timed(lambda: find_odd_cells(read_table(spoiled), threads=2))
    print(
        f"Odd rows of 100,000 x 20: {time.perf_counter() - start:.1f} s, {seconds:.1f} s of CPU, "
        f"average precision {average_precision_score(is_odd, found.scores):.2f}, "
        f"flags {found.flagged[is_odd].mean():.0%} of them and {found.flagged[~is_odd].mean():.2%} of others"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["impute", "odd"], help="impute, odd or large")
    parser.add_argument("--held-out", action="store_true", help="use the tables that no choice has seen")
    parser.add_argument("--tables", nargs="+")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    names = options.tables or (cleaning_sets.HELD_OUT if options.held_out else cleaning_sets.DEVELOPMENT)
    nearkin.impute(blanked("penguins.csv")[1])  # compiles
    for part in options.parts:
        if part == "large":
            large()
            continue
        results = pd.DataFrame({name: {"impute": impute, "odd": odd}[part](name) for name in names}).T
        results.loc["mean"] = results.mean()
        print(results.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
