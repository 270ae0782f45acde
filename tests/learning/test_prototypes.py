import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from nearkin.learning.prototypes import descent, kmeans, training
from nearkin.learning.prototypes.axes import learn_axes
from nearkin.learning.prototypes.condensing import condense, edit, nearest_kept
from nearkin.learning.prototypes.kmeans import assign
from nearkin.learning.prototypes.routines import (
    BATCH,
    GRADIENT,
    LOWER,
    MARGIN,
    MOMENT_1,
    MOMENT_1_RATE,
    MOMENT_2_RATE,
    TEMPERATURE,
    UPPER,
    VALUE,
    Steps,
)
from nearkin.simd.routine import compiled


@given(st.lists(st.integers(1, 500), min_size=1, max_size=8), st.integers(0, 300))
def test_every_class_gets_between_one_prototype_and_its_rows(sizes, extra):
    shares = training.allocate(len(sizes) + extra, np.array(sizes))
    assert shares.sum() == min(len(sizes) + extra, sum(sizes))
    assert ((shares >= 1) & (shares <= sizes)).all()


def test_shares_follow_the_root_of_the_size():
    assert training.allocate(33, np.array([10_000, 100])).tolist() == [30, 3]


def test_learning_takes_no_room_for_all_pairs():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(6000, 2))
    training.learn_prototypes(points[:9], np.zeros(9, np.intp), 2, rng, own_axes=True)  # compiles
    tracemalloc.start()
    training.learn_prototypes(points, np.zeros(6000, np.intp), 300, rng, own_axes=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * len(points) * 2


@pytest.mark.parametrize("module", [kmeans, descent])
def test_long_work_returns_to_python_often(module, monkeypatch):
    """Ctrl-C is heard only between calls of the vector code."""
    rng, calls = np.random.default_rng(0), []
    points, labels = rng.normal(size=(300, 2)), np.arange(300) % 2
    monkeypatch.setattr(module, "compiled", lambda recipe: calls.append(recipe) or compiled(recipe))
    training.learn_prototypes(points, labels, 2, rng, own_axes=True)
    usual = len(calls)
    monkeypatch.setattr(module, "CALL_VALUES", 64)
    training.learn_prototypes(points, labels, 2, rng, own_axes=True)
    assert len(calls) > 10 * usual


@pytest.mark.parametrize("values", [1, 1 << 20])
@pytest.mark.parametrize("apart", [False, True])
def test_points_are_assigned_within_their_class(apart, values, monkeypatch):
    monkeypatch.setattr(kmeans, "CALL_VALUES", values)
    rng, owners = np.random.default_rng(0), np.array([0, 0, 0, 1, 1, 2, 2])
    points, labels = rng.integers(-99, 99, (50, 32)).astype(np.float32), np.resize(owners, 50)
    squared = np.square(points[:, None] - points[:7]).sum(axis=2)
    squared[(labels[:, None] != owners) | (apart & (squared == 0))] = np.inf
    nearest, gaps, sums = assign(points, points[:7], labels, owners, apart)
    np.testing.assert_array_equal(nearest, squared.argmin(axis=1))
    np.testing.assert_array_equal(gaps, squared.min(axis=1))
    np.testing.assert_array_equal(sums, np.eye(7)[nearest].T @ points)


@pytest.mark.parametrize("vector", [4, 8, 16])
def test_a_step_follows_the_gradient_of_the_log_loss(vector):
    rng, owners = np.random.default_rng(0), np.array([0, 0, 1, 2, 2, 2, 3, 3, 3])
    points = np.float32(rng.normal(size=(90, 32)) * np.geomspace(0.01, 3, 90)[:, None])
    labels, drawn = rng.integers(4, size=90), rng.integers(90, size=(BATCH, 2))
    start = np.float32([*rng.normal(0, 0.3, (9, 32)), rng.uniform(0.5, 1.5, 32)])
    plan = np.float32([0.25, 0.01, 0.01, *rng.normal(size=9)])
    rows, own = points[drawn[:, 0]] + 0.25 * points[drawn[:, 1]], labels[drawn[:, :1]] == owners

    def loss(values):
        scores = (
            -(np.square(rows[:, None] - values[:-1]) @ values[-1]) / TEMPERATURE - plan[3:] - MARGIN * own
        )
        return np.sum(logsumexp(scores, axis=1) - logsumexp(np.where(own, scores, -np.inf), axis=1))

    nudges = 1e-6 * np.eye(start.size).reshape(-1, *start.shape)
    slopes = np.reshape([loss(start + it) - loss(start - it) for it in nudges], start.shape) / 2e-6
    planes, scratch = np.zeros((GRADIENT + 1, 16, 32), np.float32), np.empty((96, BATCH), np.float32)
    planes[VALUE, :10], planes[LOWER], planes[UPPER] = start, -9, 9
    compiled(Steps(vector))(points, labels, 32, planes, owners, 9, 1, drawn, plan, scratch)
    expected = np.vstack([slopes[:-1] / (2 * np.sqrt(start[-1])), slopes[-1] * start[-1]]) * TEMPERATURE
    np.testing.assert_allclose(
        planes[MOMENT_1, :10] / MOMENT_1_RATE, expected, atol=3e-5 * np.abs(expected).max()
    )
    assert (np.sign(start[:-1] - planes[VALUE, :9]) == np.sign(slopes[:-1])).mean() > 0.99
    # Adam's first step has one length, whatever the gradient's.
    lengths = np.linalg.norm(expected[:-1], axis=1, keepdims=True) * np.sqrt(start[-1])
    moves = (
        0.01
        * MOMENT_1_RATE
        / MOMENT_2_RATE**0.5
        * np.vstack([expected[:-1] / lengths, np.sign(expected[-1])])
    )
    weights = start[-1] * np.exp(-moves[-1])
    np.testing.assert_allclose(planes[VALUE, :9], start[:-1] - moves[:-1], atol=1e-5)
    np.testing.assert_allclose(planes[VALUE, 9], weights / weights.mean(), rtol=1e-4)
    planes[LOWER], planes[UPPER] = -0.1, 0.2
    compiled(Steps(vector))(points, labels, 32, planes, owners, 9, 1, drawn, plan, scratch)
    assert (planes[VALUE, :9].min(), planes[VALUE, :9].max()) == pytest.approx((-0.1, 0.2))


def test_the_descent_adds_no_errors_on_few_rows_of_round_clusters():
    """Each centre's own mean is as good as a model can be. An unchecked descent errs 4 points more."""
    extra = []
    for rng in map(np.random.default_rng, range(6)):
        clusters = rng.integers(20, size=2600)
        points, labels = rng.normal(size=(20, 16))[clusters] + rng.normal(size=(2600, 16)), clusters % 5
        found = training.learn_prototypes(points[:600], labels[:600], 20, rng, own_axes=True)
        means = np.array([points[:600][clusters[:600] == it].mean(axis=0) for it in range(20)])
        ours = np.square((points[600:, None] - found.points) * found.weights).sum(axis=2).argmin(axis=1)
        best = np.square(points[600:, None] - means).sum(axis=2).argmin(axis=1) % 5
        extra.append(np.mean(found.labels[ours] != labels[600:]) - np.mean(best != labels[600:]))
    assert np.mean(extra) < 0.02


@pytest.mark.parametrize("seed", range(6))
def test_harts_subset_gives_every_row_its_class(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(50 + 90 * seed, 1 + seed))
    labels = (points[:, 0] > 0) + 2 * (rng.random(len(points)) < 0.03)
    labels = np.unique(labels, return_inverse=True)[1]
    kept = condense(points, labels, rng, 1)
    nearest = np.square(points[:, None] - points[kept]).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(labels[kept][nearest], labels)
    np.testing.assert_array_equal(nearest_kept(points, labels, kept, 1), nearest)
    assert len(kept) < len(points) / 2


def test_editing_drops_stray_rows_but_no_class():
    points = np.array([0, 1, 2, 2.5, 3, 4, 10, 11, 12, 13, 30])[:, None]
    labels = np.array([0, 0, 0, 1, 0, 0, 1, 1, 1, 1, 2])
    assert edit(points, labels, 1).tolist() == [0, 1, 2, 4, 5, 6, 7, 8, 9, 10]


def test_fewer_axes_keep_a_quiet_direction_that_tells_classes_apart():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 2
    rows = rng.normal(size=(600, 70)) @ rng.normal(size=(70, 400))
    rows[:, 0] = 5 * labels
    axes = learn_axes(rows, labels)
    gaps = np.diff(axes.apply(np.vstack([np.zeros(400), np.eye(400)[0]])), axis=0)
    unit = np.abs(rows - rows.mean(axis=0)).max()
    assert gaps.shape[1] < 100
    assert np.linalg.norm(gaps) * unit > 0.5
    assert axes.terms(gaps).sum() == pytest.approx(np.square(gaps).sum())
