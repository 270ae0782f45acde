import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from nearkin.learning import prototypes
from nearkin.learning.condensing import condense, edit
from nearkin.learning.prototypes_axes import learn_axes
from nearkin.learning.prototypes_descent import BATCH, MARGIN, find_pushes


@given(st.lists(st.integers(1, 500), min_size=1, max_size=8), st.integers(0, 300))
def test_every_class_gets_between_one_prototype_and_its_rows(sizes, extra):
    shares = prototypes.share_out(len(sizes) + extra, np.array(sizes))
    assert shares.sum() == min(len(sizes) + extra, sum(sizes))
    assert ((shares >= 1) & (shares <= sizes)).all()


def test_shares_follow_the_root_of_the_size():
    assert prototypes.share_out(33, np.array([10_000, 100])).tolist() == [30, 3]


def test_clustering_in_blocks_takes_little_room_and_changes_nothing(monkeypatch):
    points = np.random.default_rng(0).integers(-999, 999, (3000, 2)).astype(np.float32)
    points = np.vstack([points, -points])  # whole numbers around 0, so that sums are exact
    tracemalloc.start()
    centres = prototypes._centres(points, 300, np.random.default_rng(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * points.nbytes / 4
    monkeypatch.setattr(prototypes, "_BLOCK_PAIRS", 1 << 30)
    np.testing.assert_allclose(centres, prototypes._centres(points, 300, np.random.default_rng(0)))


def test_the_gradient_is_that_of_the_log_loss():
    rng, owners = np.random.default_rng(0), np.array([0, 0, 1, 2, 2, 2], np.int32)
    labels, offsets = rng.integers(3, size=BATCH, dtype=np.int32), rng.normal(size=6).astype(np.float32)
    scores = (rng.normal(size=(6, BATCH)) * np.geomspace(0.1, 100, BATCH)).astype(np.float32)
    own = owners[:, None] == labels

    def losses(shifts):
        shifted = scores + (offsets + shifts)[:, None] - MARGIN * own
        return logsumexp(shifted, axis=0) - logsumexp(np.where(own, shifted, -np.inf), axis=0)

    expected = [(losses(1e-6 * step) - losses(0 * step)) / 1e-6 for step in np.eye(6)]
    find_pushes(scores, offsets, owners, labels)
    np.testing.assert_allclose(scores, expected, atol=3e-5)


@pytest.mark.parametrize("seed", range(6))
def test_harts_subset_gives_every_row_its_class(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(50 + 90 * seed, 1 + seed))
    labels = (points[:, 0] > 0) + 2 * (rng.random(len(points)) < 0.03)
    labels = np.unique(labels, return_inverse=True)[1]
    kept = condense(points, labels, rng, 1)
    nearest = np.square(points[:, None] - points[kept]).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(labels[kept][nearest], labels)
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
    axes = learn_axes(rows, labels, rng)
    gaps = np.diff(axes.apply(np.vstack([np.zeros(400), np.eye(400)[0]])), axis=0)
    unit = np.abs(rows - rows.mean(axis=0)).max()
    assert gaps.shape[1] < 100
    assert np.linalg.norm(gaps) * unit > 0.5
    assert axes.terms(gaps).sum() == pytest.approx(np.square(gaps).sum())
