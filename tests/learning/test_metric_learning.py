import numpy as np
import pytest

from nearkin.learning.metric_learning.cross_fitting import CrossFitted
from nearkin.learning.metric_learning.curves import KnotLayout, carry_to_parameters, draw_curves, embed
from nearkin.learning.metric_learning.levels import lay_out_levels
from nearkin.learning.metric_learning.routines import (
    ANSWER,
    ERROR,
    FACTOR,
    QUERIES,
    UNIT,
    CarryBack,
    Distances,
    Embed,
    Pull,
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
    points, slopes = np.zeros((20, point_width(features, lanes)), "f4"), np.zeros_like(curves)
    compiled(Embed(lanes))(positions, 20, features, curves, points)
    exact = embed(positions.astype(float), curves.astype(float))
    np.testing.assert_allclose(
        points, np.pad(exact, [(0, 0), (0, points.shape[1] - exact.shape[1])]), atol=1e-5
    )
    pulls = random.normal(size=points.shape).astype("f4")
    compiled(CarryBack(lanes))(positions, 20, features, slopes, spent := pulls.copy())
    assert not spent.any()
    assert (slopes * curves).sum() == pytest.approx((pulls * points).sum(), abs=1e-3)


@pytest.mark.parametrize("classifying", [False, True])
def test_soft_votes_and_their_slopes(random, classifying):
    rows, axes, width = 31, 19, 32
    points = np.zeros((rows + QUERIES, width), "f4")
    points[:, :axes] = random.normal(size=(len(points), axes)).round(1) / 3
    facts = random.integers(1, 4, (len(points), 3)).astype("f4")
    votes, asked = np.empty((rows, QUERIES), "f4"), np.ones((6, QUERIES), "f4")
    asked[:3] = facts[rows:].T
    compiled(Distances())(np.empty((axes, QUERIES), "f4"), axes, points, rows, width, votes)
    compiled(SoftVote(classifying))(votes, facts, rows, asked)
    gaps, (targets, sample_weights, groups) = points[rows:] - points[:rows, None], facts[:rows].T[:, :, None]
    shares = np.exp(-np.abs(gaps).sum(axis=2)) * sample_weights * (groups != asked[2])
    shares /= shares.sum(axis=0)
    offers = targets == asked[0] if classifying else targets
    np.testing.assert_allclose(votes / votes.sum(axis=0), shares, rtol=0.01, atol=1e-9)
    np.testing.assert_allclose(asked[ANSWER], (shares * offers).sum(axis=0), atol=0.01)
    misses = asked[ANSWER] - asked[0]
    slopes = -1 / (asked[ANSWER] + 0.01) if classifying else misses / (asked[ERROR] + 1e-3)
    np.testing.assert_allclose(asked[FACTOR] * votes.sum(axis=0) * UNIT, slopes * asked[1], rtol=1e-4)

    asked[FACTOR] *= 100
    pulls = np.zeros_like(points)
    compiled(Pull(classifying))(votes, facts, rows, asked, points, width, pulls)
    exact = (votes * asked[FACTOR] * (asked[ANSWER] - offers))[:, :, None] * np.sign(gaps)
    np.testing.assert_allclose(pulls, np.vstack([-exact.sum(axis=1), exact.sum(axis=0)]), atol=QUERIES / 2)


def test_parameter_slopes_match_finite_differences(random):
    layout = KnotLayout(np.array([0, 4, 7]), np.array([True, False]), np.array([0, 1, 0.5, 1.5, 0, 0, 0]))
    table, gates, pull = random.normal(size=(7, 3)), random.normal(size=3), random.normal(size=(7, 3))

    def drawn(table, gates):
        draw_curves.py_func(layout, table, gates, curves := np.zeros((7, 3)))
        return curves

    slopes, gate_slopes = pull.copy(), np.empty(3)
    carry_to_parameters.py_func(layout, drawn(table, gates), gates, slopes, gate_slopes)
    step, gate_step = 1e-7 * random.normal(size=(7, 3)), 1e-7 * random.normal(size=3)
    change = ((drawn(table + step, gates + gate_step) - drawn(table, gates)) * pull).sum()
    assert change == pytest.approx((slopes * step).sum() + gate_slopes @ gate_step, rel=1e-4)


def test_a_folds_own_targets_do_not_order_its_levels():
    sums = np.array([[9, 0, -9], [9, 0, -9], [-10, 20, -10]])[:, :, None]
    positions = lay_out_levels(np.full((3, 3), 20.0), sums)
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
