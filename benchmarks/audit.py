"""How well `audit` finds planted duplicates and wrong labels, what it flags in clean tables, and how fast.

python -m benchmarks.audit [--parts febrl copies clean labels numbers speed] [--held-out]
    [--scale 0.2] [--cpu-time]
"""

import argparse
import time

import numpy as np
import pandas as pd
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, pair_confusion_matrix
from sklearn.model_selection import KFold, cross_val_predict
from threadpoolctl import threadpool_limits

import nearkin
from benchmarks import cleaning_sets
from benchmarks.matching import peak_memory, timed
from benchmarks.matching_sets import cities, data_file, mistyped


def with_copies(frame, rng, share=0.03):
    """Add copies of some rows, each with up to two cells mistyped or emptied. Also gives their records."""
    chosen = rng.choice(len(frame), int(share * len(frame)), replace=False)
    copies = frame.iloc[chosen].astype(object)
    for row in range(len(copies)):
        for at in rng.choice(frame.shape[1], rng.integers(3), replace=False):
            copies.iat[row, at] = spoilt(copies.iat[row, at], rng)
    table = pd.concat([frame.astype(object), copies], ignore_index=True).infer_objects()
    return table, np.append(np.arange(len(frame)), chosen)


def spoilt(value, rng):
    if pd.isna(value) or isinstance(value, bool) or rng.random() < 0.25:
        return None
    if isinstance(value, str):
        return None if value.isdigit() else mistyped(value, rng)
    digits = list(f"{value:f}".rstrip("0"))
    digits[rng.choice([at for at, it in enumerate(digits) if it.isdigit()])] = str(rng.integers(10))
    return type(value)(float("".join(digits)))


def pair_scores(result, records):
    clusters = result.rows["duplicate_cluster"].to_numpy()
    clusters = np.where(np.isnan(clusters), -np.arange(len(clusters)), clusters).astype(int)
    (_, false), (missed, found) = pair_confusion_matrix(records, clusters)
    return {
        "precision": found / (found + false) if found + false else np.nan,
        "recall": found / (found + missed),
    }


def flag_scores(result, is_wrong):
    flagged = is_wrong[result.label_issues.index]
    return {"precision": flagged.mean() if len(flagged) else np.nan, "recall": flagged.sum() / is_wrong.sum()}


def for_each_table(measure, options):
    names = cleaning_sets.HELD_OUT if options.held_out else cleaning_sets.DEVELOPMENT
    scores = {name: measure(*cleaning_sets.load(name), np.random.default_rng(0)) for name in names}
    table = pd.DataFrame(scores).T
    table.loc["mean"] = table.mean()
    print(table.round(4).to_string())
    return table.loc["mean"]


def febrl(options):
    path = data_file("matching/febrl1.csv")
    records = pd.read_csv(path)["rec_id"].str.extract(r"(\d+)")[0]
    precision, recall = pair_scores(nearkin.audit(path, ignore="rec_id"), records).values()
    print(f"precision {precision:.3f}, recall {recall:.3f}, F1 {2 / (1 / precision + 1 / recall):.3f}")


def copies(options):
    def measure(frame, classes, rng):
        table, records = with_copies(frame, rng)
        return pair_scores(nearkin.audit(table), records)

    for_each_table(measure, options)


def clean(options):
    """The share of rows that are flagged in tables as they are published."""

    def measure(frame, classes, rng):
        result = nearkin.audit(frame, classes)
        counts = {name: len(getattr(result, name)) for name in ("outliers", "duplicates", "label_issues")}
        return pd.Series(counts | {"any": result.flagged_count}) / len(frame)

    for_each_table(measure, options)


def labels(options):
    """Average precision with 5% of the labels flipped, and how good the flags are."""

    def measure(frame, classes, rng):
        names, y = np.unique(frame.pop(classes), return_inverse=True)
        is_wrong = rng.permutation(len(y)) < 0.05 * len(y)
        y = (y + is_wrong * rng.integers(1, len(names), len(y))) % len(names)
        result = nearkin.audit(frame.assign(label=names[y]), "label", task="classification")
        X = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
        boosting, folds = (
            HistGradientBoostingClassifier(random_state=0),
            KFold(5, shuffle=True, random_state=0),
        )
        with threadpool_limits(1):  # OpenMP's threads spin on a busy machine
            theirs = cross_val_predict(boosting, X, y, cv=folds, method="predict_proba")[np.arange(len(y)), y]
        scores = {"audit": result.rows["label_score"], "boosting": -theirs}
        precisions = {name: average_precision_score(is_wrong, it) for name, it in scores.items()}
        return precisions | flag_scores(result, is_wrong)

    means = for_each_table(measure, options)
    print(f"audit / boosting: {means['audit'] / means['boosting']:.3f}")


def numbers(options):
    """The column with the most distinct numbers is the target, and 2% of it are ten times too high or low."""

    def measure(frame, classes, rng):
        target = frame.select_dtypes("number").nunique().idxmax()
        is_wrong = (rng.random(len(frame)) < 0.02) & (frame[target].abs() > 0).to_numpy()
        frame[target] = frame[target] * np.where(is_wrong, rng.choice([0.1, 10], len(frame)), 1)
        result = nearkin.audit(frame, target, task="regression")
        scores = result.rows["label_score"].fillna(0)
        return {"average precision": average_precision_score(is_wrong, scores)} | flag_scores(
            result, is_wrong
        )

    for_each_table(measure, options)


def speed(options):
    """Twenty columns that follow five hidden ones: numbers, categories and a label; then with names too."""
    rng, rows = np.random.default_rng(0), int(100_000 * options.scale)
    values = rng.normal(size=(rows, 5)) @ rng.normal(size=(5, 20)) + rng.normal(0, 0.5, (rows, 20))
    table = pl.DataFrame(values.round(2), [*(f"x{at}" for at in range(19)), "label"])
    table = table.with_columns(
        ("level " + (it / 2).round().cast(pl.Int8).cast(pl.String)).alias(it.name) for it in table[:, 14:]
    )
    towns = cities()["name"].sample(rows, with_replacement=True, seed=0)
    nearkin.audit(table[:3000], "label")  # compiles
    clock = time.process_time if options.cpu_time else time.perf_counter
    for name, frame in {"mixed": table, "with names": table.with_columns(x0=towns)}.items():
        result, seconds = timed(lambda frame=frame: nearkin.audit(frame, "label"), clock)
        print(f"{rows:,} x 20, {name}: {seconds:.1f} s, {result.flagged_count} flagged, {peak_memory()}")


def main():
    parts = {it.__name__: it for it in (febrl, copies, clean, labels, numbers, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--held-out", action="store_true", help="Use the tables that no choice has seen.")
    parser.add_argument("--scale", type=float, default=1, help="The share of the rows to time.")
    parser.add_argument("--cpu-time", action="store_true", help="Count CPU time, as on a busy machine.")
    options = parser.parse_args()
    for name in options.parts:
        print(f"\n{name}")
        parts[name](options)


if __name__ == "__main__":
    main()
