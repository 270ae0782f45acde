import numpy as np
import pytest

from nearkin.learning.crossfit import CrossFitted
from nearkin.learning.metric import CurveFamily, Examples, Knots, Parameters, embed
from nearkin.learning.metric_kernels import add_distances, add_pulls, add_slopes
from nearkin.learning.poll import Poll
from nearkin.learning.vote import Rule, vote
from nearkin.learning.voters import Voters
from nearkin.metrics import resolve_metric
from nearkin.search import build_index


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_points_are_read_off_the_curves(random):
    curves, places = random.normal(size=(9, 4)), random.uniform(0, 8, size=(20, 3))
    places[0] = 8
    read = np.stack([np.interp(places, np.arange(9), curve) for curve in curves.T], axis=2)
    np.testing.assert_allclose(embed(places, curves), np.hstack([read[:, :, 0], read[:, :, 1:].sum(axis=1)]))


def test_slopes_are_the_transpose_of_points(random):
    curves, places = random.normal(size=(9, 4)), random.uniform(0, 8, size=(20, 3))
    pulls, slopes = random.normal(size=(20, 6)).astype(np.float32), np.zeros((9, 4))
    add_slopes(places, pulls, slopes)
    assert (slopes * curves).sum() == pytest.approx((pulls * embed(places, curves)).sum())


def test_distances_and_their_slopes(random):
    points = random.normal(size=(30, 8)).astype(np.float32)
    gaps, distances = points[:5, None] - points, np.zeros((5, 30), np.float32)
    add_distances(np.ascontiguousarray(points.T), distances)
    np.testing.assert_allclose(distances, np.abs(gaps).sum(axis=2), rtol=1e-5)
    pairs, slopes = random.normal(size=(5, 30)).astype(np.float32), np.zeros((2, 30, 8), np.float32)
    add_pulls(points, pairs, 1e-5, slopes)
    exact = pairs[:, :, None] * np.sign(gaps)
    np.testing.assert_allclose(slopes[0, :5], exact.sum(axis=1), atol=1e-3)
    np.testing.assert_allclose(slopes[1], -exact.sum(axis=0), atol=1e-3)


def test_parameter_slopes_match_finite_differences(random):
    knots = [Knots(np.array([-1, 0, 0.5, 2]), ordered=True), Knots(np.zeros(3), ordered=False)]
    places = np.column_stack([random.uniform(0, 3, 30), random.integers(4, 7, 30)])
    examples = Examples(places, random.normal(size=30), np.ones(30))
    family = CurveFamily(knots, examples, 0, random)
    now = Parameters(*(part + random.normal(size=part.shape) for part in family.start(examples)))
    pull = random.normal(size=family.curves(now).shape)
    for number, slope in enumerate(family.slopes(now, now, pull, rows=10**12)):
        step = 1e-7 * random.normal(size=slope.shape)
        moved = now._replace(**{now._fields[number]: now[number] + step})
        change = ((family.curves(moved) - family.curves(now)) * pull).sum()
        assert change == pytest.approx((slope * step).sum(), rel=1e-4)


@pytest.mark.parametrize("groups", [None, np.arange(300) // 2])
def test_each_row_is_left_out_under_its_own_folds_metric(random, groups):
    metric, folds = resolve_metric("manhattan"), random.integers(3, size=300)
    indexes = [build_index(random.integers(2, size=(300, 2)).astype(float), metric) for _ in range(3)]
    voters = Voters(random.normal(size=(1, 300)))
    pooled, *alone = (
        vote(Poll(index, voters, None, groups=groups), Rule(3)).answers[0]
        for index in (CrossFitted(indexes, folds), *indexes)
    )
    np.testing.assert_allclose(pooled, np.choose(folds, alone))
