"""Filtered searches among long runs of duplicates, where late rows are skipped and queries share results."""

import numpy as np
import pytest

from nearkin.metrics import resolve_metric
from nearkin.search.eligibility import BEFORE, DIFFERENT, Eligibility
from nearkin.search.indexes.deduplicated import DeduplicatedIndex

COUNT, K = 1500, 4
TIMES = {
    "newest first": np.arange(COUNT)[::-1],
    "oldest first": np.arange(COUNT),
    "a few old rows among new ones": np.where(np.arange(COUNT) % 409 == 5, 1, COUNT - np.arange(COUNT)),
    "repeating": np.arange(COUNT) // 300 % 3,
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
@pytest.mark.parametrize("lines", [1, 2], ids=["plain rows", "rows that stand for groups"])
def test_before_and_different_match_a_naive_search(times, lines):
    rng = np.random.default_rng(0)
    rows, owners = rng.integers(3, size=(COUNT // lines, 1)) * 1.0, rng.integers(1, 3, size=COUNT)
    queries = rows.repeat(lines, axis=0)
    keys = Eligibility.unrestricted(COUNT, COUNT)
    keys.rows[:, BEFORE] = keys.queries[:, BEFORE] = times + 1
    keys.rows[:, DIFFERENT] = keys.queries[:, DIFFERENT] = owners
    if lines > 1:
        keys = keys.grouped(np.arange(COUNT), np.arange(0, COUNT + 1, lines))

    found = DeduplicatedIndex(rows, resolve_metric("euclidean", {}), 1)._nearest(queries, K, 1, keys)

    allowed = (times < times[:, None]) & (owners != owners[:, None])
    distances = np.where(allowed.reshape(COUNT, -1, lines).any(axis=2), np.abs(queries - rows.T), np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :K]
    expected = np.take_along_axis(distances, nearest, 1)
    np.testing.assert_array_equal(found.distances, expected)
    np.testing.assert_array_equal(found.rows, np.where(expected < np.inf, nearest, -1))
