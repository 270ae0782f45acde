import numpy as np
import pytest

from nearkin.images.features import Settings, describe
from nearkin.images.index import ImageIndex
from tests.search.rules import COMBINATIONS, allowed_by, check_index, draw_rules

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(40, 8, 8, 1), dtype=np.uint8)[RNG.integers(40, size=70)]  # with copies
QUERIES = np.vstack([IMAGES[:2], RNG.integers(256, size=(3, 8, 8, 1), dtype=np.uint8)])


@pytest.fixture(params=[0.0, 0.85])
def index(request):
    index = ImageIndex(IMAGES, Settings(distortion=request.param), short_list=10)
    index.learn_hubness(np.random.default_rng(0), 1)
    return index


def naive_distances(index, query, eligible=True):
    """To every row: infinite unless it is a copy of one of the ten images with the nearest summaries."""
    summaries, asked = (
        describe(each, index.settings).summaries.astype(int) for each in (IMAGES, query[None])
    )
    rough = np.square(summaries - asked).sum(axis=1)
    squared = sum(part.sum(axis=(1, 2)) for part in index.difference_maps(query, np.arange(len(IMAGES))))
    listed = np.isin(rough, np.unique(rough[np.broadcast_to(eligible, rough.shape)])[:10])
    return np.where(listed, np.sqrt(squared), np.inf)


@pytest.mark.parametrize("k", [1, 4, 70])
def test_nearest_rows_are_the_short_list_in_order(index, k):
    found = index.nearest(QUERIES.reshape(5, -1), k)
    for query, distances, rows in zip(QUERIES, *found, strict=True):
        naive = naive_distances(index, query)
        order = np.argsort(naive, kind="stable")[:k]
        np.testing.assert_allclose(distances, naive[order])
        np.testing.assert_array_equal(rows, np.where(naive[order] < np.inf, order, -1))


def test_a_filtered_short_list_holds_only_eligible_images(index):
    for names in COMBINATIONS:
        rules = draw_rules(np.random.default_rng(len(names)), names, 70, 5)
        allowed = allowed_by(rules, 70, 5)
        matrix = np.array([naive_distances(index, *pair) for pair in zip(QUERIES, allowed, strict=True)])
        check_index(index, QUERIES.reshape(5, -1), matrix, rules, 4, radius=1e9)


def test_a_radius_holds_every_duplicate(index):
    radius = index.nearest(QUERIES[3:4].reshape(1, -1), 6).distances[0, -1] * (1 + 1e-9)
    found = index.within(QUERIES[3:4].reshape(1, -1), radius)
    assert sorted(found.rows) == list(np.flatnonzero(naive_distances(index, QUERIES[3]) <= radius))


def test_finds_other_classes_among_the_nearest_summaries(index):
    labels = (np.arange(len(IMAGES)) % 23 == 0).astype(float)
    summaries = describe(IMAGES, index.settings).summaries.astype(int)
    gaps = np.square(summaries[:, None] - summaries).sum(axis=2)
    near = (gaps > 0) & (gaps <= np.array([np.unique(row)[6] for row in gaps])[:, None])
    expected = (near & (labels != labels[:, None])).any(axis=1)
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(index.near_other_classes(labels), expected)
