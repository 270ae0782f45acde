"""Calls every kernel on inputs of awkward sizes. `test_bounds_checks.py` runs it with bounds checks on."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import nearkin
from nearkin.runtime.jit import kernel
from nearkin.search.strategies.scan import ByteScan
from tests import texts
from tests.search import cases, test_prefix
from tests.search.test_searchers import assert_filters_agree
from tests.search.test_self_join import assert_exact


@kernel
def _read(values, at):
    return values[at]


def search():
    for count, queries, width, k in ((1, 1, 1, 1), (97, 5, 3, 97), (1031, 13, 17, 7), (515, 1, 33, 70)):
        for kind in ("normal", "mass ties"):
            assert_filters_agree(*cases.draw(kind, count, queries, width), k, "euclidean")
            assert_exact(cases.draw(kind, count, 0, width)[0], k, strategy=ByteScan)
            test_prefix.assert_exact(*cases.draw(kind, count, queries, width), k, "euclidean")


def rules_and_other_indexes():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3001, 5))
    repeated = rows[rng.integers(0, 41, 20_001)]
    for X in (rows, repeated, sparse.csr_array(rows * (rows > 0.5))):
        keys = rng.integers(0, 301, X.shape[0])
        for metric in ("euclidean", "cosine"):
            model = nearkin.NearestNeighbors(n_neighbors=7, metric=metric).fit(X)
            for rules in ({}, {"where": keys < 9}, {"same": keys}, {"different": keys}, {"before": keys}):
                model.kneighbors(**rules)


def learning():
    table = texts.tickets(211).assign(size=np.random.default_rng(0).normal(size=211))
    gaps = table.assign(size=table["size"].mask(table["age"] > 60))
    gaps.loc[0, ["size", "text"]] = None  # a rare pattern of missing values
    for target in ("topic", "age"):
        model = nearkin.fit(table, target=target)
        model.predict(gaps)
        model.explain(gaps[:3])


def unused_kernels():
    package = Path(nearkin.__file__).parent
    files = [file for file in package.rglob("*.py") if "@kernel" in file.read_text(encoding="utf-8")]
    modules = [import_module(".".join(it.relative_to(package.parent).with_suffix("").parts)) for it in files]
    return {
        f"{value.__module__}.{value.__name__}"
        for module in modules
        for value in vars(module).values()
        if type(value) is type(_read) and value.targetoptions.get("nogil") and not value.signatures
    }


if __name__ == "__main__":
    with pytest.raises(IndexError):  # the checks are on
        _read(np.zeros(3)[:2], 2)
    search()
    rules_and_other_indexes()
    learning()
    assert not unused_kernels(), unused_kernels()
