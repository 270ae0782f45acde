import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_array

import nearkin
from nearkin.metrics import resolve_metric
from nearkin.search import build_index
from tests.search import cases
from tests.search.gpu.checks import HAS_CARD, assert_equals_cpu, assert_same, needs_card, on_gpu

EUCLIDEAN = resolve_metric("euclidean")
ROWS = np.arange(12.0).reshape(6, 2)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "u4", "u8", "f2", ">f4", "g"])
def test_any_type_and_layout(dtype):
    rows = np.asfortranarray(ROWS.astype(dtype))[::-1]
    rows.flags.writeable = False
    assert_equals_cpu(rows, rows[:1], "euclidean", 2, radii=False)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint8"])
def test_tensors(dtype):
    import torch

    rows = torch.tensor(ROWS, device="cuda" if HAS_CARD else "cpu").to(getattr(torch, dtype)).T.contiguous().T
    index = on_gpu(rows.requires_grad_(rows.is_floating_point()), EUCLIDEAN)
    assert_same(index.nearest(rows[2:3], 3), build_index(ROWS, EUCLIDEAN).nearest(ROWS[2:3], 3))
    rows.detach().zero_()
    assert index.rows.tolist() == ROWS.tolist()


@pytest.mark.parametrize("free_bytes", [1 << 30, 500])
def test_later_edits_change_nothing(free_bytes, monkeypatch):
    monkeypatch.setattr("nearkin.search.gpu.engine._free_bytes", lambda device: free_bytes)
    rows = ROWS.copy()
    index = on_gpu(rows, EUCLIDEAN)
    rows[:] = 0
    assert index.nearest(ROWS[4:5], 1).rows.item() == 4
    assert index.rows.tolist() == ROWS.tolist()


def test_large_arrays_travel_in_chunks(monkeypatch):
    monkeypatch.setattr("nearkin.search.gpu.transfer._CHUNK_BYTES", 1000)
    rows, _ = cases.draw("normal", 700, 0, 3)
    assert (on_gpu(rows, EUCLIDEAN).rows == rows).all()


def test_many_threads_may_ask_at_once():
    rows, queries = cases.draw("normal", *((50_000, 4000) if HAS_CARD else (40, 4)), 5)
    index, cpu, parts = on_gpu(rows, EUCLIDEAN), build_index(rows, EUCLIDEAN), np.split(queries, 4)
    with ThreadPoolExecutor(4) as pool:
        for part, found in zip(parts, pool.map(lambda part: index.nearest(part, 2), parts), strict=True):
            assert_same(found, cpu.nearest(part, 2))


@needs_card
def test_an_index_built_on_one_stream_answers_on_another():
    import torch

    rows, queries = cases.draw("float32", 300_000, 50, 64)
    with torch.cuda.stream(torch.cuda.Stream()):
        index = on_gpu(rows, EUCLIDEAN)
    assert_same(index.nearest(queries, 3), build_index(rows, EUCLIDEAN).nearest(queries, 3))


def test_no_queries():
    index = on_gpu(ROWS, EUCLIDEAN)
    assert index.nearest(ROWS[:0], 2).rows.shape == (0, 2)
    assert index.within(ROWS[:0], 1.0).offsets.tolist() == [0]
    assert index.within(ROWS[:1] + 0.5, 0.1).offsets.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("bad", "metric"),
    [
        (np.array([[0, 1], [2, np.nan]]), "euclidean"),
        (np.float32([[0, -np.inf]]), "manhattan"),
        (np.array([[0, 1e301]]), "euclidean"),
        (np.array([[0, 2**53 + 1]]), "euclidean"),
        (np.array([[0, 2**63]], np.uint64), "euclidean"),
        (np.array([[1e-305, 0]]), "cosine"),
        (np.array([[1j, 0]]), "euclidean"),
        (np.zeros(2), "euclidean"),
        (np.zeros((1, 0)), "euclidean"),
    ],
)
def test_bad_values_get_the_cpus_message(bad, metric):
    metric = resolve_metric(metric)
    for use in (lambda build: build(bad, metric), lambda build: build(ROWS, metric).nearest(bad, 1)):
        with pytest.raises(ValueError, match=r"\w") as on_cpu:
            use(build_index)
        with pytest.raises(ValueError, match=re.escape(str(on_cpu.value))):
            use(on_gpu)


def test_what_the_gpu_cannot_do_is_refused():
    for metric in (resolve_metric("chebyshev"), resolve_metric("cosine", {"w": [1, 2]})):
        with pytest.raises(ValueError, match="supports the metrics"):
            on_gpu(ROWS, metric)
    with pytest.raises(ValueError, match="sparse"):
        on_gpu(csr_array(ROWS), EUCLIDEAN)


def test_no_card_is_an_error(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(ValueError, match="needs an NVIDIA GPU"):
        on_gpu(ROWS, EUCLIDEAN)


@pytest.mark.parametrize(
    ("capability", "works"), [((6, 1), False), ((7, 5), False), ((8, 0), True), ((12, 0), True)]
)
def test_a_gpu_older_than_ampere_is_refused(monkeypatch, capability, works):
    # Patched first, because Triton must be imported while TRITON_INTERPRET is still set.
    monkeypatch.setattr("nearkin.search.gpu.engine.Engine", lambda rows, *_: rows)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.current_device", lambda: 1)
    monkeypatch.setattr("torch.cuda.get_device_name", lambda device: "Tesla")
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda device: [(9, 0), capability][device.index])
    if works:
        assert on_gpu(ROWS, EUCLIDEAN).shape == ROWS.shape
    else:
        with pytest.raises(ValueError, match=r"8\.0 or later .* Tesla has {}\.{}\. Use".format(*capability)):
            nearkin.NearestNeighbors(device="cuda").fit(ROWS)


def test_a_missing_extra_is_an_error(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install \"\.\[gpu\]"):
        on_gpu(ROWS, EUCLIDEAN)


def test_a_model_votes_as_on_the_cpu_and_moves_there():
    import torch

    count, asked = (20_000, 500) if HAS_CARD else (30, 2)
    rows, queries = cases.draw("mass ties", count, asked, 3)
    labels = np.arange(count) % 3
    expected = nearkin.KNeighborsClassifier(3).fit(rows, labels).predict_proba(queries)
    place = (lambda values: torch.tensor(values).cuda()) if HAS_CARD else np.asarray
    model = nearkin.KNeighborsClassifier(3, device="cuda").fit(place(rows), labels)
    assert (model.predict_proba(place(queries)) == expected).all()
    saved = pickle.dumps(model)
    assert b"torch" not in saved
    assert b"search.gpu" not in saved
    assert (pickle.loads(saved).set_params(device="cpu").predict_proba(queries) == expected).all()


@pytest.mark.parametrize(("device", "scale"), [("cuda", "none"), ("cuda", "standard"), ("cpu", "none")])
def test_tensors_serve_as_rows_targets_and_weights(device, scale):
    import torch

    def place(values):  # NumPy cannot read a tensor that tracks gradients, just as it cannot read a card
        return torch.tensor(values, device="cuda" if HAS_CARD else "cpu", requires_grad=True)

    rng = np.random.default_rng(0)
    rows, targets, weights = rng.normal(size=(30, 3)), rng.normal(size=30), rng.uniform(1, 2, 30)
    given = place(rows)
    model = nearkin.KNeighborsRegressor(3, device=device, scale=scale).fit(
        given, place(targets), place(weights)
    )
    expected = nearkin.KNeighborsRegressor(3, scale=scale).fit(rows, targets, weights).predict(rows[:2])
    assert np.array_equal(model.predict(given[:2]), expected)
    assert [answer.prediction for answer in model.explain(place(rows[:2]))] == expected.tolist()
