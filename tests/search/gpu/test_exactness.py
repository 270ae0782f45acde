import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array

from nearkin.metrics import resolve_metric
from nearkin.search import build_index
from tests.search import cases
from tests.search.gpu.checks import HAS_CARD, METRICS, assert_equals_cpu, assert_same, needs_card, on_gpu

# Off the card each kind meets one metric, in turn.
KINDS_AND_METRICS = list(
    itertools.product(cases.KINDS, METRICS) if HAS_CARD else zip(cases.KINDS, itertools.cycle(METRICS))
)


@pytest.mark.parametrize(("kind", "metric"), KINDS_AND_METRICS)
def test_hard_data(kind, metric):
    rows, queries = cases.draw(kind, *((3000, 20) if HAS_CARD else (150, 2)), 11)
    found = assert_equals_cpu(rows, queries, metric, 3, radii=HAS_CARD)
    cases.assert_matches_oracle(found, queries, rows, metric)


@needs_card
@pytest.mark.parametrize("width", [2, 50, 200])
@pytest.mark.parametrize(("kind", "metric"), KINDS_AND_METRICS)
def test_hard_data_at_scale(kind, metric, width):
    assert_equals_cpu(*cases.draw(kind, 40_000, 300, width), metric, 10)


@pytest.mark.parametrize("name", [name for name in cases.KNOWN if HAS_CARD or name != "wide row"])
def test_known_answers(name):
    for copies, columns in [(0, 0), (700, 3), (700, 140)] if HAS_CARD else [(25, 3)]:
        metric, rows, query, expected_rows, expected_distances = cases.padded(name, copies, columns)
        found = on_gpu(rows, resolve_metric(metric)).nearest(
            query, len(expected_rows[:2] if copies else expected_rows)
        )
        k = found.rows.shape[1]
        assert found.rows[0].tolist() == expected_rows[:k]
        assert found.distances[0].tolist() == expected_distances[:k]


@pytest.mark.parametrize(("count", "k"), [(255, 3), (256, 64), (257, 65), (257, 257), (3100, 3000)])
def test_tile_edges_and_large_k(count, k):
    found = assert_equals_cpu(np.arange(count)[:, None], np.array([[100]]), "euclidean", k, radii=k < 100)
    assert found.rows[0, :3].tolist() == [100, 99, 101]


def test_rows_wider_than_a_tile():
    assert_equals_cpu(*cases.draw("float32", 40, 1, 129), "euclidean", 2, radii=False)


@needs_card
@pytest.mark.parametrize("metric", METRICS)
def test_every_edge_of_a_tile(metric):
    widths = itertools.cycle([1, 7, 8, 9, 16, 17, 33, 64, 65, 127, 128, 129, 193, 784, 1025])
    for rows, queries in itertools.product(
        [1, 127, 128, 129, 255, 256, 257, 1025], [1, 31, 33, 127, 128, 129]
    ):
        assert_equals_cpu(*cases.draw("float32", rows, queries, next(widths)), metric, min(rows, 2))


@needs_card
@pytest.mark.parametrize("k", [1, 33, 1024, 3000])
@pytest.mark.parametrize(
    ("kind", "metric"), list(zip(("float32", "bytes", "mass ties"), METRICS, strict=True))
)
def test_any_k(kind, metric, k):
    assert_equals_cpu(*cases.draw(kind, 100_000, 500, 24), metric, k)


@needs_card
@pytest.mark.parametrize("metric", METRICS)
def test_a_million_ties_take_bounded_memory(metric):
    import torch

    index = on_gpu(np.ones((1_000_000, 4), np.float32), resolve_metric(metric))
    queries = np.random.default_rng(0).normal(size=(5000, 4))
    torch.cuda.reset_peak_memory_stats()
    assert (index.nearest(queries, 3).rows == [0, 1, 2]).all()
    radii = index.nearest(queries, 1).distances[:, 0]
    assert (index.tally(queries, radii, np.ones((1_000_000, 1))).band == 1_000_000).all()
    counts = []
    index.visit_within(queries[:40], radii[:40], lambda _, found: counts.extend(np.diff(found.offsets)))
    assert counts == [1_000_000] * 40
    assert torch.cuda.max_memory_allocated() < 4 << 30


@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        ("near duplicates", "euclidean"),
        ("copies", "manhattan"),
        ("zero rows", "cosine"),
        ("tiny", "euclidean"),
    ],
)
def test_crowded_queries_go_to_the_exact_filter(kind, metric, monkeypatch):
    monkeypatch.setattr("nearkin.search.gpu.shard._max_candidates", lambda expected: expected // 2)
    monkeypatch.setattr("nearkin.search.gpu.shard._VERIFY_COST", 1000)
    assert_equals_cpu(*cases.draw(kind, 120, 2, 19), metric, 2, radii=False)


def test_lists_that_overflow_are_made_again(monkeypatch):
    monkeypatch.setattr("nearkin.search.gpu.engine._EXPECTED_MATCHES", 1)
    monkeypatch.setattr("nearkin.search.gpu.engine._BATCH_MATCHES", 500)
    rows, queries = cases.draw("normal", 520, 2, 3)
    metric, radii = resolve_metric("euclidean"), np.array([np.inf, 0.5])
    assert_same(on_gpu(rows, metric).within(queries, radii), build_index(rows, metric).within(queries, radii))


@pytest.mark.parametrize("metric", METRICS if HAS_CARD else METRICS[:1])
def test_rows_beyond_the_cards_memory_are_streamed(metric, monkeypatch):
    count, queries = (50_000, 300) if HAS_CARD else (90, 2)
    monkeypatch.setattr("nearkin.search.gpu.engine._free_bytes", lambda device: count * 80)
    rows, queries = cases.draw("sorted", count, queries, 5)
    assert len(on_gpu(rows, resolve_metric(metric))._engine.spans) == 3
    assert_equals_cpu(rows, queries, metric, 2)
    assert_equals_cpu(rows.round(-1), queries[:1], metric, count // 2, radii=False)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_copies_are_tallied_together(form):
    rows = np.tile([[3, 0], [0, 0], [8, 1]], (700, 1))
    payload, own, radii = form(np.arange(4200.0).reshape(-1, 2)), np.array([3, 4]), np.array([0.5, 1])
    gpu, cpu = (build(rows, resolve_metric("cosine")) for build in (on_gpu, build_index))
    assert_same(gpu.tally(rows[own], radii, payload, own=own), cpu.tally(rows[own], radii, payload, own=own))
    assert gpu._deduplicated[0].shape == (3, 2)


def test_leave_one_out_and_tally():
    index = on_gpu(np.array([[5], [5], [5], [9]]), resolve_metric("euclidean"))
    others = index.nearest_others(1)
    assert others.rows.ravel().tolist() == [1, 0, 0, 0]
    assert others.distances.ravel().tolist() == [0, 0, 0, 4]
    tally = index.tally(np.array([[6]]), np.array([3.0]), np.array([[1.0], [2], [4], [8]]))
    assert (tally.inside.item(), tally.band.item()) == (7, 8)


@needs_card
@pytest.mark.parametrize("width", [16, 128, 1024, 8192])
def test_tensor_cores_add_within_the_error_that_the_bound_allows(width):
    """One large product, then many just too small to count beside it: the worst case for cutting."""
    import torch

    from nearkin.search.gpu import filters, shard

    queries = torch.ones(256, width, dtype=torch.float16, device="cuda")
    codes = torch.full((512, width), 1 - 2.0**-11, dtype=torch.float16, device="cuda")
    queries[:, 0] = 2.0 ** (torch.arange(256) % 16)
    codes[:, 0] = 2.0**14
    exact = queries.double() @ codes[0].double()
    floors = (exact * (1 - width * 2.0**-23)).float()  # half of the allowance
    narrow = width <= 128
    marks = shard._launch(
        *(filters.product_kernel, shard._NARROW_TILING if narrow else shard._WIDE_TILING),
        *(queries, codes[:256], 256, 256, floors, floors.new_zeros(512)),
        depth=width if narrow else 64,
        narrow=narrow,
    )
    assert (marks.counts.sum(1) == 256).all()
