"""A query with no direction ties with every row, and is answered without measuring them."""

import numpy as np
import pytest
from scipy import sparse

from nearkin import KNeighborsClassifier, KNeighborsRegressor
from nearkin.metrics import resolve_metric
from nearkin.search import build_index, with_rows
from nearkin.search.engine import jobs
from tests.oracle import search as oracle

FORMS = [
    ("cosine", np.asarray),
    ("cosine", sparse.csr_array),
    ("cosine", sparse.coo_matrix),
    ("correlation", np.asarray),
]


def undirected(metric, count, width):
    return np.zeros((count, width)) + (np.arange(count)[:, None] if metric == "correlation" else 0)


@pytest.fixture
def searched(monkeypatch):
    """The number of queries in each task that reaches a strategy."""
    counts, task = [], jobs.Task
    monkeypatch.setattr(jobs, "Task", lambda *fields: counts.append(fields[0].shape[0]) or task(*fields))
    return counts


@pytest.mark.parametrize(("metric", "form"), FORMS)
def test_no_row_is_measured_for_them(metric, form, searched):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(3000, 8)), rng.choice(3, 3000, p=[0.2, 0.5, 0.3])
    model = KNeighborsClassifier(metric=metric).fit(form(rows), labels)
    queries = form(undirected(metric, 300, 8))
    distances, found = model.kneighbors(queries)
    assert (distances == 1).all()
    assert (found == np.arange(5)).all()
    np.testing.assert_allclose(model.predict_proba(queries), [np.bincount(labels) / 3000] * 300)
    assert (model.predict(queries) == 1).all()
    assert not searched
    model.kneighbors(form(rows[:300]))
    assert sum(searched) >= 300


@pytest.mark.parametrize(("metric", "form"), FORMS)
@pytest.mark.parametrize("kind", ["plain", "duplicates", "segments"])
def test_they_mix_with_other_queries(metric, form, kind):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(9000, 4))
    rows[::3] = undirected(metric, 3000, 4) * (kind != "duplicates") if kind != "plain" else rows[::3]
    rows[:4] = undirected(metric, 4, 4)
    index = build_index(form(rows[: 8500 if kind == "segments" else None]), resolve_metric(metric))
    index = with_rows(index, form(rows[8500:])) if kind == "segments" else index
    own, payload = np.arange(8), rng.normal(size=(9000, 2))
    payload[2] = 1e17  # taking this off a total would leave none of the other rows' digits
    queries, truth = form(rows[own]), oracle.distance_matrix(rows[own], rows, metric)
    radii = np.array([0.7, 1, 1, 1.5, 0.1, 0.2, 1, 0.3])

    left_out = np.where(np.arange(9000) == own[:, None], np.inf, truth)
    sums = index.tally(queries, radii, payload, own=own)
    np.testing.assert_allclose(sums.band, (left_out == radii[:, None]) @ payload, 1e-9)
    np.testing.assert_allclose(sums.inside, (left_out < radii[:, None]) @ payload, 1e-9)
    np.testing.assert_equal(index.nearest(queries, 4).rows, np.argsort(truth, kind="stable")[:, :4])
    counts = np.diff(index.within(queries, radii).offsets)
    np.testing.assert_equal(counts, (truth <= radii[:, None]).sum(axis=1))


def test_a_zero_row_is_left_out_of_its_own_vote():
    rows, targets = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200.0)
    rows[7] = 0
    predicted = KNeighborsRegressor(metric="cosine").fit(rows, targets).predict(None)
    assert predicted[7] == pytest.approx(np.delete(targets, 7).mean())


def test_a_bad_value_beside_them_is_named_by_its_own_row():
    index = build_index(np.eye(3), resolve_metric("cosine"))
    with pytest.raises(ValueError, match="NaN at row 1, column 2"):
        index.nearest(np.array([[0, 0, 0], [1, 1, np.nan]]), 1)
    with pytest.raises(ValueError, match="have 3 columns"):
        index.nearest(np.zeros((2, 4)), 1)
