import numpy as np
import pytest

from nearkin.learning.metric_learning.cross_fitting import CrossFitted
from nearkin.learning.metric_learning.curves import KnotLayout, backpropagate_curves, compute_curves, embed
from nearkin.learning.metric_learning.levels import initial_level_positions
from nearkin.learning.metric_learning.routines import (
    ANSWER,
    ERROR,
    FACTOR,
    GRADIENT_UNIT,
    QUERIES,
    Distances,
    DistancesBackward,
    Embed,
    EmbedBackward,
    SoftVote,
    point_width,
)
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import VoteRule, vote
from nearkin.metrics import resolve_metric
from nearkin.search import build_index
from nearkin.simd.routine import compiled


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_points_are_read_off_the_curves(random):
    curves, positions = random.normal(size=(9, 4)), random.uniform(0, 8, size=(20, 3))
    positions[0] = 8
    read = np.stack([np.interp(positions, np.arange(9), curve) for curve in curves.T], axis=2)
    np.testing.assert_allclose(
        embed(positions, curves), np.hstack([read[:, :, 0], read[:, :, 1:].sum(axis=1)])
    )


@pytest.mark.parametrize(("features", "lanes"), [(1, 8), (8, 8), (11, 24)])
def test_float32_points_and_their_transpose(random, features, lanes):
    curves, positions = (
        random.normal(size=(10, lanes)).astype("f4"),
        random.uniform(0, 8, (20, features)).astype("f4"),
    )
    positions[0] = 8
    points, gradients = np.zeros((20, point_width(features, lanes)), "f4"), np.zeros_like(curves)
    compiled(Embed(lanes))(positions, 20, features, curves, points)
    exact = embed(positions.astype(float), curves.astype(float))
    np.testing.assert_allclose(
        points, np.pad(exact, [(0, 0), (0, points.shape[1] - exact.shape[1])]), atol=1e-5
    )
    point_gradients = random.normal(size=points.shape).astype("f4")
    compiled(EmbedBackward(lanes))(positions, 20, features, gradients, spent := point_gradients.copy())
    assert not spent.any()
    assert (gradients * curves).sum() == pytest.approx((point_gradients * points).sum(), abs=1e-3)


@pytest.mark.parametrize("classifying", [False, True])
def test_soft_votes_and_their_gradients(random, classifying):
    rows, axes, width = 31, 19, 32
    points = np.zeros((rows + QUERIES, width), "f4")
    points[:, :axes] = random.normal(size=(len(points), axes)).round(1) / 3
    row_data = random.integers(1, 4, (len(points), 3)).astype("f4")
    votes, query_data = np.empty((rows, QUERIES), "f4"), np.ones((6, QUERIES), "f4")
    query_data[:3] = row_data[rows:].T
    compiled(Distances())(np.empty((axes, QUERIES), "f4"), axes, points, rows, width, votes)
    compiled(SoftVote(classifying))(votes, row_data, rows, query_data)
    gaps, (targets, sample_weights, groups) = (
        points[rows:] - points[:rows, None],
        row_data[:rows].T[:, :, None],
    )
    shares = np.exp(-np.abs(gaps).sum(axis=2)) * sample_weights * (groups != query_data[2])
    shares /= shares.sum(axis=0)
    offers = targets == query_data[0] if classifying else targets
    np.testing.assert_allclose(votes / votes.sum(axis=0), shares, rtol=0.01, atol=1e-9)
    np.testing.assert_allclose(query_data[ANSWER], (shares * offers).sum(axis=0), atol=0.01)
    misses = query_data[ANSWER] - query_data[0]
    gradients = -1 / (query_data[ANSWER] + 0.01) if classifying else misses / (query_data[ERROR] + 1e-3)
    np.testing.assert_allclose(
        query_data[FACTOR] * votes.sum(axis=0) * GRADIENT_UNIT, gradients * query_data[1], rtol=1e-4
    )

    query_data[FACTOR] *= 100
    point_gradients = np.zeros_like(points)
    compiled(DistancesBackward(classifying))(
        votes, row_data, rows, query_data, points, width, point_gradients
    )
    exact = (votes * query_data[FACTOR] * (query_data[ANSWER] - offers))[:, :, None] * np.sign(gaps)
    np.testing.assert_allclose(
        point_gradients, np.vstack([-exact.sum(axis=1), exact.sum(axis=0)]), atol=QUERIES / 2
    )


def test_parameter_gradients_match_finite_differences(random):
    layout = KnotLayout(np.array([0, 4, 7]), np.array([True, False]), np.array([0, 1, 0.5, 1.5, 0, 0, 0]))
    table, log_weights, pull = random.normal(size=(7, 3)), random.normal(size=3), random.normal(size=(7, 3))

    def drawn(table, log_weights):
        compute_curves.py_func(layout, table, log_weights, curves := np.zeros((7, 3)))
        return curves

    gradients, weight_gradients = pull.copy(), np.empty(3)
    backpropagate_curves.py_func(layout, drawn(table, log_weights), log_weights, gradients, weight_gradients)
    step, gate_step = 1e-7 * random.normal(size=(7, 3)), 1e-7 * random.normal(size=3)
    change = ((drawn(table + step, log_weights + gate_step) - drawn(table, log_weights)) * pull).sum()
    assert change == pytest.approx((gradients * step).sum() + weight_gradients @ gate_step, rel=1e-4)


def test_a_folds_own_targets_do_not_order_its_levels():
    sums = np.array([[9, 0, -9], [9, 0, -9], [-10, 20, -10]])[:, :, None]
    positions = initial_level_positions(np.full((3, 3), 20.0), sums)
    positions *= np.sign(positions[2, 0])
    np.testing.assert_allclose(positions[2], np.sqrt(1.5) * np.array([1, 0, -1]), atol=1e-6)


@pytest.mark.parametrize("groups", [None, np.arange(300) // 2])
def test_each_row_is_left_out_under_its_own_folds_metric(random, groups):
    metric, folds = resolve_metric("manhattan"), random.integers(3, size=300)
    indexes = [build_index(random.integers(2, size=(300, 2)).astype(float), metric) for _ in range(3)]
    encoded = EncodedTargets(random.normal(size=(1, 300)))
    pooled, *alone = (
        vote(NeighborQuery(index, encoded, None, groups=groups), VoteRule(3)).answers[0]
        for index in (CrossFitted(indexes, folds), *indexes)
    )
    np.testing.assert_allclose(pooled, np.choose(folds, alone))
