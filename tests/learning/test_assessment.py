import numpy as np
import pytest
from scipy.stats import binomtest

from nearkin.learning import assessment, splits
from nearkin.learning.calibration.probabilities import ClassShares, decide, fit_temperature
from nearkin.learning.metric_learning.cross_fitting import CrossFitted
from nearkin.metrics import resolve_metric
from nearkin.search import Eligibility, build_index


@pytest.mark.parametrize("right", [0, 37, 50])
def test_the_interval_of_accuracy_is_wilsons(right):
    expected = binomtest(right, 50).proportion_ci(method="wilson")
    assert assessment.accuracy_interval(np.arange(50) < right) == pytest.approx(list(expected), abs=1e-4)


@pytest.mark.parametrize("size", [1, 10])
def test_intervals_hold_the_truth_though_groups_err_together(size):
    random, groups, held = np.random.default_rng(0), np.arange(400) // size, []
    for _ in range(300):
        signal, noise = random.normal(size=400), random.normal(size=400)[groups]
        low, high = assessment.r2_interval(signal + noise, signal, groups)
        least, most = assessment.accuracy_interval(noise < 0.8416, groups)
        held.append([low < 0.5 < high, least < 0.8 < most])
    assert np.mean(held, axis=0) == pytest.approx(0.95, abs=0.04)
    assert np.isnan(assessment.accuracy_interval(noise < 0, groups * 0)).all()


def test_temperature_scaling_undoes_overconfidence():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([1, 1, 1], 5000)
    truth = (random.random((5000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    shares = probabilities**2 / (probabilities**2).sum(axis=1, keepdims=True)
    queries, classes = np.nonzero(shares)
    votes = ClassShares(shares.shape, queries, shares.ravel(), classes == truth[queries])
    assert np.abs(fit_temperature(votes, None, 5000).apply(shares) - probabilities).max() < 0.04


def test_a_threshold_is_for_the_sought_classes_together():
    probabilities = np.array([[0.8, 0.05, 0.15], [0.85, 0.1, 0.05]])
    assert decide(probabilities, np.array([False, True, True]), 0.2).tolist() == [2, 0]


def test_folds_of_groups_are_whole_and_even():
    random = np.random.default_rng(0)
    groups = splits.number_groups(random.geometric(0.03, 2000), 2000)
    folds = splits.group_folds(groups, random.random(2000), 5, random)
    assert len(set(zip(groups, folds, strict=True))) == groups.max() + 1
    assert np.ptp(np.bincount(folds)) <= 2


def test_a_large_group_is_left_out_whole():
    groups, metric = np.minimum(np.arange(1300) // 100, 2), resolve_metric("manhattan", {})
    points = np.random.default_rng(0).normal(size=(1300, 2)) + 4 * groups[:, None]
    spaces, own = [points * [1, 1 + fold] for fold in range(3)], np.arange(0, 1300, 7)
    crossed = CrossFitted([build_index(space, metric) for space in spaces], groups)
    for index, homes in [(crossed, groups), (build_index(points, metric), groups * 0)]:
        found = index.nearest_others(5, own=own, eligibility=Eligibility.other_groups(groups, own))
        for row, listed in zip(own, found.rows, strict=True):
            distances = np.abs(spaces[homes[row]] - spaces[homes[row]][row]).sum(axis=1)
            assert (
                listed.tolist() == np.argsort(np.where(groups == groups[row], np.inf, distances))[:5].tolist()
            )


def test_equal_times_stay_together():
    times = np.array([3, 1, 3, 2, 3, 1])
    assert splits.last_of(times, 1).tolist() == (times == 3).tolist()
    assert splits.periods(times).tolist() == (times - 1).tolist()
