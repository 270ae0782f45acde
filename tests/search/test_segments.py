"""An index that grew and shrank answers as the oracle does on the rows that are left."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from nearkin.metrics import resolve_metric
from nearkin.runtime.progress import watching
from nearkin.search import build_index
from nearkin.search.indexes import segmented
from nearkin.search.indexes.segmented import SegmentedIndex, take_rows, with_rows, without_rows

EUCLIDEAN = resolve_metric("euclidean")


@pytest.fixture
def apart(monkeypatch):
    """Keeps segments apart, however small they are and however often they are searched."""
    monkeypatch.setattr(segmented, "_SMALL_VALUES", 0)
    monkeypatch.setattr(segmented, "_ROW_COST", np.inf)


def grown(*tables, metric=EUCLIDEAN):
    index = build_index(tables[0], metric)
    for table in tables[1:]:
        index = with_rows(index, table)
    return index


@given(st.integers(0, 2**32), st.sampled_from([np.array, csr_array]), st.integers(1, 50))
def test_every_question_against_whole_numbers_by_hand(apart, seed, form, k):
    rng = np.random.default_rng(seed)
    tables = [rng.integers(4, size=(count, 3)).astype(float) for count in (60, 20, 6, 1)]
    kept = rng.random(87) < rng.choice([0.9, 1])
    index = without_rows(grown(*map(form, tables), metric=resolve_metric("manhattan")), kept)
    rows, queries = np.concatenate(tables)[kept], rng.integers(4, size=(9, 3))
    gaps = np.abs(queries[:, None] - rows).sum(axis=2)
    order = np.argsort(gaps, axis=1, kind="stable")
    assert len(index.segments) >= 3

    found = index.nearest(form(queries), k)
    assert_array_equal(found.rows, order[:, :k])
    assert_array_equal(found.distances, np.sort(gaps)[:, :k])
    radii, own = rng.integers(5, size=9).astype(float), order[:, 0]
    matches = index.within(queries, radii, own=own)
    inside = np.sort(gaps)[:, 1:] <= radii[:, None]
    assert_array_equal(matches.rows, order[:, 1:][inside])
    assert_array_equal(np.diff(matches.offsets), inside.sum(axis=1))
    payload = rng.normal(size=(len(rows), 2))
    assert_allclose(index.tally(queries, radii, payload).band, (gaps == radii[:, None]) @ payload, atol=1e-12)
    assert_array_equal(csr_array(take_rows(index, own)).toarray(), rows[own])


def test_undefined_distances_stay_last(apart):
    rows = np.array([[np.nan, 1]] * 4 + [[9, 9], [2, np.nan]])
    found = grown(rows[:5], rows[5:], metric=resolve_metric("nan_euclidean")).nearest([[0, np.nan]], 3)
    assert found.rows.tolist() == [[5, 4, 0]]


def test_an_add_keeps_the_earlier_index_and_reports_each_query_once():
    rng, reported = np.random.default_rng(0), []
    first = build_index(rng.normal(size=(20_000, 4)), EUCLIDEAN)
    index = first
    for row in rng.normal(size=(50, 1, 4)):
        index = with_rows(index, row)
    assert index.segments[0] is first
    assert len(index.segments) == 2
    with watching(reported.append):
        index.nearest(rng.normal(size=(7, 4)), 3)
    assert sum(reported) == 7
    assert without_rows(index, np.arange(20_050) < 20_000) is first


def test_segments_fold_under_many_searches_from_many_threads():
    rng = np.random.default_rng(1)
    rows, queries = rng.normal(size=(10_100, 4)), rng.normal(size=(60, 5, 4))
    index, whole = grown(rows[:10_000], rows[10_000:]), build_index(rows, EUCLIDEAN)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda some: index.nearest(some, 3).rows, queries))
    assert_array_equal(np.concatenate(found), whole.nearest(queries.reshape(-1, 4), 3).rows)
    assert len(index.segments) == 1


def test_a_memory_map_is_never_folded(tmp_path):
    rows = np.random.default_rng(2).normal(size=(40, 3))
    np.save(tmp_path / "rows.npy", rows[:10])
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    index = grown(mapped, rows[10:20], rows[20:])
    assert_array_equal(index.nearest(rows, 1).rows[:, 0], np.arange(40))
    assert np.shares_memory(index.segments[0].rows, mapped)
    copy = pickle.loads(pickle.dumps(index))
    assert not isinstance(copy, SegmentedIndex)
    assert_array_equal(copy.rows, rows)


def test_many_copies_are_tallied_by_the_group(apart):
    index = grown(np.repeat([[3.0], [8.0]], 5000, axis=0), np.array([[3.0], [7.0]]))
    assert index.tally(np.array([[5.0]]), np.array([2.0]), np.ones((10_002, 1))).band == 5002
    assert len(index.segments) == 1
