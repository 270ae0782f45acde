"""Times adding 1% more rows to a model that is in use, against fitting all rows anew. Prints Markdown."""

import statistics
import time
from functools import partial

import numpy as np
from scipy import sparse

from nearkin import AutoClassifier, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

ROUNDS, QUERIES = 3, 1000


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def report(name, make, rows, y, weighted=False):
    """The last 1% of the rows is added. The queries are not among the rows."""
    queries, rows, y = rows[:QUERIES], rows[QUERIES:], y[QUERIES:]
    old = rows.shape[0] * 100 // 101
    whole, times = (rows, y, 1.0 + np.arange(len(y)) % 3)[: 2 + weighted], []
    earlier, added = [part[:old] for part in whole], [part[old:] for part in whole]
    for _ in range(ROUNDS):
        grown, fresh = make().fit(*earlier), make()
        ask, ask_fresh = (getattr(model, "predict", model.kneighbors) for model in (grown, fresh))
        for _ in range(3):  # filters are built as searches repay them
            ask(queries)
        fit, fit_query = timed(fresh.fit, *whole), timed(ask_fresh, queries)
        add, add_query = timed(grown.partial_fit, *added), timed(ask, queries)
        same = np.array_equal(ask(queries), ask_fresh(queries))
        times.append((fit, add, fit + fit_query, add + add_query, timed(grown.remove, range(0, old, 100))))
    fit, add, fit_query, add_query, remove = (1e3 * statistics.median(it) for it in zip(*times, strict=True))
    print(
        f"| {name}, {old:,} x {rows.shape[1]:,} | {fit:,.1f} | {add:,.2f} | {add / fit:.3f} "
        f"| {fit_query:,.1f} | {add_query:,.1f} | {add_query / fit_query:.2f} | {remove:,.1f} "
        f"| {'yes' if same else 'no'} |",
        flush=True,
    )


def main():
    rng = np.random.default_rng(0)

    def normal(count, width):
        return rng.standard_normal((count * 101 // 100 + QUERIES, width), np.float32)

    print(
        f"| Model | Fit, ms | Add, ms | Ratio | Fit + {QUERIES:,} queries, ms | Add + queries, ms | Ratio "
        "| Remove 1%, ms | Same answers |\n|---|--:|--:|--:|--:|--:|--:|--:|---|"
    )
    narrow, middling, wide = normal(1_000_000, 3), normal(500_000, 32), normal(100_000, 384)
    classes, targets = rng.integers(10, size=len(narrow)), rng.normal(size=len(narrow))
    report("Search", NearestNeighbors, narrow, classes)
    longer = normal(5_000_000, 3)
    report("Regressor", KNeighborsRegressor, longer, longer[:, 0])
    report("Regressor", KNeighborsRegressor, narrow, targets)
    report("Regressor, sample weights", KNeighborsRegressor, narrow, targets, weighted=True)
    report("Classifier, text labels", KNeighborsClassifier, narrow, classes.astype(str).astype(object))
    report("Classifier, balanced", partial(KNeighborsClassifier, class_weight="balanced"), narrow, classes)
    report("Classifier", KNeighborsClassifier, middling, classes[: len(middling)])
    report("Classifier", KNeighborsClassifier, wide, classes[: len(wide)])
    words = sparse.random_array((102_000, 30_000), density=0.002, format="csr", rng=rng)
    report("Classifier, sparse", partial(KNeighborsClassifier, metric="cosine"), words, classes[:102_000])
    small = normal(5000, 8)
    signs = (small[:, :2].sum(axis=1) > 0).astype(int)
    report("Classifier, standard scale", partial(KNeighborsClassifier, scale="standard"), small, signs)
    report("Classifier, k chosen", partial(KNeighborsClassifier, "auto"), small, signs)
    report("AutoClassifier", AutoClassifier, small, signs)


if __name__ == "__main__":
    main()
