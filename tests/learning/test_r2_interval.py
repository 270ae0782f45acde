"""The interval of R² holds on long-tailed targets, and stays narrow on others."""

import numpy as np
import pytest

from nearkin.learning.assessment import r2, r2_interval


def capped(signal):
    """Like neighbours, it cannot answer beyond what it has seen."""
    return np.exp(np.minimum(signal, 3))


TARGETS = {
    "log-normal": lambda signal, noise: (np.exp(signal + noise), capped(signal)),
    "log-normal, little noise": lambda signal, noise: (np.exp(signal + 0.3 * noise), capped(signal)),
    "negative log-normal": lambda signal, noise: (-np.exp(signal + 0.5 * noise), -capped(signal)),
    "long-tailed noise": lambda signal, noise: (signal + noise**3 / 3, signal),
    "counts": lambda signal, noise: (np.floor(np.exp(0.7 * signal + 0.5 * noise - 1)), capped(signal) / 5),
}


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("name", TARGETS)
def test_it_covers_the_true_score(name, size):
    random, groups = np.random.default_rng(0), np.arange(500) // size
    truth, held = r2(*TARGETS[name](*random.normal(size=(2, 1_000_000)))), []
    for _ in range(200):
        shared, own = random.normal(size=(2, 2, 500))
        true, predicted = TARGETS[name](*(shared[:, groups] + own) / np.sqrt(2))
        low, high = r2_interval(true, predicted, groups if size > 1 else None)
        held.append(low <= truth <= high)
    assert np.mean(held) >= 0.9


def test_it_stays_narrow_on_a_normal_target():
    signal, noise = np.random.default_rng(0).normal(size=(2, 500))
    assert np.ptp(r2_interval(signal + noise, signal)) < 0.15


@pytest.mark.parametrize("rows", [2, 3, 5, 50])
def test_a_few_rows_or_one_error_give_an_interval_around_the_score_or_none(rows):
    true = np.arange(rows) * 1e300 / rows
    for predicted in (true[::-1], np.append(true[:-1], 0), np.full(rows, true.mean())):
        low, high = r2_interval(true, predicted)
        assert (np.isnan(low) and rows < 50) or low <= r2(true, predicted) + 1e-12 <= high + 2e-12


def test_one_gross_error_leaves_a_useful_interval():
    signal, noise = np.random.default_rng(0).normal(size=(2, 600))
    predicted = signal + 0.13 * noise
    predicted[0] += 4
    low, high = r2_interval(signal, predicted)
    assert 0.7 < low < r2(signal, predicted) < high
