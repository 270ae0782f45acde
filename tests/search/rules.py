"""Random rules for a filtered search, and what they mean by the definition."""

from itertools import combinations

import numpy as np

from nearkin.predictors.rules import read_rules

NAMES = ("where", "same", "different", "before")
COMBINATIONS = [names for size in range(1, 5) for names in combinations(NAMES, size)]


def draw_rules(rng, names, rows, queries):
    """Keys have few values or many, of unequal frequency, and a tenth are missing."""

    def keys(levels):
        values = np.floor(levels * rng.random(rows + queries) ** 2)
        values[rng.random(len(values)) < 0.1] = np.nan
        return values[:rows], values[rows:]

    rules = {name: keys(rng.choice([2, 5, rows // 3])) for name in names}
    if "where" in rules:
        rules["where"] = rng.random(rows) < rng.choice([0.01, 0.3, 0.9])
    return rules


def eligibility_of(rules, rows, queries):
    return read_rules(rows, queries, *(rules.get(name) for name in NAMES))


def allowed_by(rules, rows, queries):
    """A (queries, rows) mask. NaN equals nothing, and is before nothing."""
    allowed = np.ones((queries, rows), bool) & rules.get("where", True)
    for name, compare in (("same", np.equal), ("different", np.not_equal), ("before", np.less)):
        if name in rules:
            allowed &= compare(rules[name][0], rules[name][1][:, None])
    return allowed


def nearest_allowed(matrix, allowed, k):
    """Each query's first k allowed rows by (distance, row), and then row -1 at infinity."""
    order = np.lexsort((matrix, ~allowed))[:, :k]
    filled = np.take_along_axis(allowed, order, axis=1)
    return np.where(filled, np.take_along_axis(matrix, order, axis=1), np.inf), np.where(filled, order, -1)


def check_index(index, queries, matrix, rules, k, radius=None):
    """`matrix` holds the true distances."""
    shape = matrix.shape[::-1]
    eligibility, allowed = eligibility_of(rules, *shape), allowed_by(rules, *shape)
    distances, rows = nearest_allowed(matrix, allowed, k)
    found = index.nearest(queries, k, 2, eligibility)
    np.testing.assert_array_equal(found.rows, rows)
    np.testing.assert_allclose(found.distances, distances, rtol=1e-12)
    if radius is not None:
        inside = allowed & (matrix <= radius)
        rows = nearest_allowed(matrix, inside, shape[0])[1]
        within = index.within(queries, radius, 2, None, eligibility)
        np.testing.assert_array_equal(np.diff(within.offsets), inside.sum(axis=1))
        np.testing.assert_array_equal(within.rows, rows[rows >= 0])
