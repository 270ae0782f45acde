import numpy as np
import pytest

from nearkin.learning.metric_learning.cross_fitting import CrossFitted
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.local_linear import RIDGE
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import VoteRule, Weighting, vote
from nearkin.metrics import resolve_metric
from nearkin.search import build_index
from tests.oracle import vote as oracle

MANHATTAN = resolve_metric("manhattan")
RULE = VoteRule(20, Weighting("centred exponential", 0.8))


def naive_shares(rows, query, sample_weights, peaked):
    """The weights of a local ridge regression, which a few steps solve exactly on as few axes."""
    distances = np.abs(rows - query).sum(axis=1)
    shares = oracle.shares(distances, 20, "exponential", 0.8, sample_weights)
    if peaked and shares[distances == 0].any():
        shares[distances > 0] /= 1000
    inside = distances < distances[shares > 0].max()
    if shares[inside].any():
        mean = np.average(rows[inside], 0, shares[inside])
        spread = np.atleast_2d(np.cov(rows[inside].T, aweights=shares[inside], ddof=0))
        slope = np.linalg.solve(spread + RIDGE * np.eye(len(mean)), query - mean)
        shares[inside] *= np.maximum(1 + (rows[inside] - mean) @ slope, 0)
    return shares / shares.sum()


@pytest.mark.parametrize(("weighted", "peaked"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize(("axes", "step"), [(1, 0.5), (2, 1), (3, 0.25), (3, 2**-20)])
def test_equals_a_local_regression(axes, step, weighted, peaked):
    random = np.random.default_rng(axes)
    rows, queries = (np.round(random.normal(size=(count, axes)) / step) * step for count in (400, 30))
    y, sample_weights = random.normal(size=400), random.integers(3, size=400) / 1.5 if weighted else None
    asked = NeighborQuery(
        build_index(rows, MANHATTAN), EncodedTargets(y[None], None, sample_weights), 1.5 * queries
    )
    expected = [naive_shares(rows, query, sample_weights, peaked) @ y for query in asked.queries]
    rule = VoteRule(20, Weighting("centred peaked exponential", 0.8)) if peaked else RULE
    np.testing.assert_allclose(vote(asked, rule).answers[0], expected, atol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
def test_an_ensemble_takes_the_mean_of_its_members_weights(weighted):
    random = np.random.default_rng(0)
    rows, queries, y = random.normal(size=(200, 6)), random.normal(size=(10, 6)), random.normal(size=200)
    counts = random.integers(3, size=200) / 1.5 if weighted else np.ones(200)
    expected = []
    for query in queries:
        distances = np.abs(rows - query).sum(axis=1)
        shares = oracle.shares(distances, 20, "exponential", 0.8, counts)
        inside, members = distances < distances[shares > 0].max(), []
        for offsets in np.hsplit(3 * (rows[inside] - query), 3):
            weights = counts[inside] * np.exp(-np.abs(offsets).sum(axis=1) / 0.8)
            mean, spread = np.average(offsets, 0, weights), np.cov(offsets.T, aweights=weights, ddof=0)
            factors = 1 - (offsets - mean) @ np.linalg.solve(spread + RIDGE * np.eye(2), mean)
            members.append(weights / weights.sum() * np.maximum(factors, 0))
        shares[inside] = shares[inside].sum() * np.mean(members, axis=0)
        expected.append(np.average(y, weights=shares))
    asked = NeighborQuery(build_index(rows, MANHATTAN), EncodedTargets(y[None], None, counts), queries)
    rule = VoteRule(20, Weighting("centred exponential", 0.8, members=3))
    np.testing.assert_allclose(vote(asked, rule).answers[0], expected, atol=1e-9)


def test_follows_a_slope_to_the_edge_of_the_data():
    rows = np.random.default_rng(0).uniform(0, 8, (200, 11))
    asked = NeighborQuery(build_index(rows, MANHATTAN), EncodedTargets(rows.sum(axis=1)[None]), None)
    plain, centred = (
        np.mean((vote(asked, VoteRule(60, Weighting(name, 8.0))).answers[0] - rows.sum(axis=1)) ** 2)
        for name in ("exponential", "centred exponential")
    )
    assert centred < plain / 1.5


@pytest.mark.parametrize("groups", [None, np.arange(90) // 2])
def test_a_left_out_row_is_centred_in_its_own_folds_space(groups):
    random = np.random.default_rng(0)
    folds, encoded = np.arange(90) // 2 % 3, EncodedTargets(random.normal(size=(1, 90)))
    indexes = [build_index(random.normal(size=(90, 9)), MANHATTAN) for _ in range(3)]
    pooled, *alone = (
        vote(NeighborQuery(index, encoded, None, groups=groups), RULE).answers[0]
        for index in (CrossFitted(indexes, folds), *indexes)
    )
    np.testing.assert_array_equal(pooled, np.choose(folds, alone))


def test_a_query_so_far_that_all_rows_tie_gets_their_mean():
    rows = np.arange(4.0)[:, None]
    asked = NeighborQuery(build_index(rows, MANHATTAN), EncodedTargets(rows.T), np.array([[1e11], [-1e11]]))
    np.testing.assert_allclose(vote(asked, VoteRule(3, Weighting("centred exponential", 1e-3))).answers, 1.5)
