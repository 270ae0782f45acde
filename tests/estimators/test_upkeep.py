"""After any adds and removes, a plain estimator answers as a fresh fit does."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, issparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from nearkin.search.indexes import segmented
from tests.search.gpu.checks import HAS_CARD

MODELS = [
    KNeighborsClassifier(3),
    KNeighborsClassifier(4, weights="distance", class_weight="balanced", tie_break="nearest", p=1),
    KNeighborsClassifier("auto", weights="auto"),
    KNeighborsClassifier(2, scale="minmax"),
    KNeighborsRegressor(3, weights="linear", metric="cosine"),
    KNeighborsRegressor("auto", scale="standard"),
    KNeighborsRegressor(2, weights="exponential"),
    nearkin.RadiusNeighborsClassifier(1.5, outlier_label="most_frequent"),
    nearkin.RadiusNeighborsRegressor(9, weights="distance"),
    NearestNeighbors(radius=2),
    nearkin.KNeighborsTransformer(metric="manhattan"),
    nearkin.RadiusNeighborsTransformer(radius=2),
]
LABELS = [
    np.array(["elk", "a", "wolverine", "owl", "z"]),
    np.array(["elk", "a", "wolverine", "owl", "z"], object),
    np.array([7, -3, 100, 0, 8]),
    np.array([1.0, 5.0, 2.0, -1.0, 0.0]),
]
METHODS = ["predict", "predict_proba", "kneighbors", "radius_neighbors", "predict_interval"]
ATTRIBUTES = ["classes_", "n_samples_fit_", "n_neighbors_", "weights_", "bandwidth_", "best_score_"]

rng = np.random.default_rng(0)
ROWS, QUERIES = rng.normal(size=(2, 40, 3))
KINDS = rng.choice(["elk", "owl"], 40)


@pytest.fixture(autouse=True)
def _keep_segments_apart(monkeypatch):
    monkeypatch.setattr(segmented, "_SMALL_VALUES", 0)
    monkeypatch.setattr(segmented, "_ROW_COST", np.inf)


def plain(result):
    """Nested lists, which compare to the last bit."""
    if isinstance(result, np.ndarray) and result.dtype != object:
        return [result.dtype.kind, result.tolist()]
    if issparse(result):
        return result.toarray().tolist()
    return list(map(plain, result)) if isinstance(result, list | tuple | np.ndarray) else result


def answers(model, queries):
    found = {name: plain(getattr(model, name, None)) for name in ATTRIBUTES}
    for name in filter(lambda name: hasattr(model, name), METHODS):
        found[name] = [plain(getattr(model, name)(some)) for some in (queries, queries[:1], None)]
    if hasattr(model, "transform"):
        found["transform"] = plain(model.transform(queries))
    if hasattr(model, "explain"):
        found["explain"] = [it.to_dict() for it in model.explain(queries[:2])]
    return found


@pytest.mark.parametrize("blank", MODELS, ids=lambda model: " ".join(str(model).split()))
@settings(max_examples=12)
@given(st.integers(0, 2**32), st.lists(st.integers(-6, 12).filter(bool), min_size=1, max_size=5))
def test_any_sequence_of_changes(blank, seed, changes):
    rng = np.random.default_rng(seed)
    labels, outputs = LABELS[rng.integers(len(LABELS))], [(), (), (2,)][rng.integers(3)]
    form = csr_array if rng.random() < 0.25 else np.asarray

    def batch(count):
        whole = rng.random() < 0.5  # few distinct rows, so many ties
        rows = rng.integers(1, 4, (count, 3)).astype(np.uint8) if whole else rng.uniform(1, 3, (count, 3))
        shape = (count, *outputs)
        y = rng.choice(labels, 2)[rng.integers(2, size=shape)] if is_classifier(blank) else rng.random(shape)
        weighted = has_fit_parameter(blank, "sample_weight") and rng.random() < 0.3
        return rows, y, {"sample_weight": rng.choice([0, 0.7, 2, 3], count)} if weighted else {}

    rows, y, given_weights = batch(45)
    model = clone(blank).partial_fit(form(rows), y, **given_weights)
    weighted, weights = bool(given_weights), given_weights.get("sample_weight", np.ones(45))
    for change in changes:
        if change > 0:
            more_rows, more_y, given_weights = batch(change)
            model.partial_fit((csr_array if rng.random() < 0.3 else form)(more_rows), more_y, **given_weights)
            rows, y = np.concatenate([rows, more_rows]), np.concatenate([y, more_y])
            weights = np.append(weights, given_weights.get("sample_weight", np.ones(change)))
            weighted |= bool(given_weights)
        else:
            gone = len(rows) - 1 - rng.choice(rng.choice([6, len(rows)]), -change)
            model.remove(gone)
            rows, y, weights = (np.delete(part, gone, axis=0) for part in (rows, y, weights))
        if hasattr(model, "predict_interval"):
            model.predict_interval(rows[:1])  # its calibration must not outlive the next change
    fresh = clone(blank).fit(form(rows), y, **({"sample_weight": weights} if weighted else {}))
    queries = np.concatenate([rng.uniform(1, 3, (4, 3)), rng.integers(1, 4, (4, 3))])
    assert answers(model, queries) == answers(fresh, queries)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "chebyshev", "canberra"])
def test_wider_rows_in_a_model_that_has_built_its_filters(metric):
    tables = [
        rng.integers(256, size=(3000, 20), dtype=np.uint8),
        rng.uniform(0, 255, (300, 20)).astype(np.float32),
        rng.integers(-(2**40), 2**40, (3, 20)),
    ]
    queries, model = rng.uniform(0, 255, (200, 20)), NearestNeighbors(metric=metric)
    for table in tables:
        model.partial_fit(table).kneighbors(queries)
    assert len(model._predictor.index.segments) == 3
    assert_array_equal(model.kneighbors(queries), clone(model).fit(np.vstack(tables)).kneighbors(queries))


def test_classes_come_and_go():
    model = KNeighborsClassifier(1, class_weight={"b": 2, "d": 3}).fit([[0], [10], [30]], ["b", "d", "e"])
    assert model.partial_fit([[20]], ["a long name"]).predict([[19], [1]]).tolist() == ["a long name", "b"]
    assert model.remove([0]).classes_.tolist() == ["a long name", "d", "e"]
    model.partial_fit([[40]], ["d"], classes=["c", "d"]).remove(0)
    assert model.classes_.tolist() == ["a long name", "c", "d", "e"]
    assert model.predict_proba([[41]]).tolist() == [[0, 0, 1, 0]]


def test_class_weight_may_name_a_class_that_the_first_rows_lack():
    model = KNeighborsClassifier(3, class_weight={"rare": 4})
    with pytest.raises(ValueError, match="class_weight"):
        model.fit([[0], [1]], ["a", "b"])
    model.partial_fit([[0], [1]], ["a", "b"]).partial_fit([[2]], ["rare"])
    assert model.predict_proba([[0]]).tolist() == [[1 / 6, 1 / 6, 4 / 6]]


@pytest.mark.parametrize("scale", ["none", "minmax"])
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_a_removed_row_is_gone_from_pickles_and_files(tmp_path, scale, form):
    secret = np.array([[-1234.56789, 0.123456789, 98765.4321]])
    traces = [value.tobytes() for value in (*secret[0], np.float64(7.654321))]
    traces += ["Zebedee".encode(encoding) for encoding in ("utf-8", "utf-32-le")]

    def written(model):
        nearkin.save(model, tmp_path / "model")
        return [pickle.dumps(model), (tmp_path / "model").read_bytes()]

    for model, y, target in [
        (KNeighborsClassifier("auto", scale=scale), KINDS, "Zebedee"),
        (KNeighborsRegressor(scale=scale), ROWS[:, 0], 7.654321),
    ]:
        model.fit(form(ROWS), y).partial_fit(form(secret), [target], sample_weight=[7.654321])
        model.partial_fit(QUERIES[:3], y[:3])
        getattr(model, "predict_interval", model.predict)(QUERIES)
        assert all(sum(trace in data for trace in traces) >= 4 for data in written(model))
        assert not any(trace in data for data in written(model.remove(40)) for trace in traces)
        assert_array_equal(nearkin.load(tmp_path / "model").predict(QUERIES), model.predict(QUERIES))


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("partial_fit", ([[0, 0, 0], [0, np.nan, 0]], ["new", "elk"]), "NaN at row 1, column 1"),
        ("partial_fit", ([[0, 0]], ["new"]), "2 features"),
        ("partial_fit", ([[0, 0, 0]], [3]), "cannot mix"),
        ("partial_fit", ([[0, 0, 0]], ["new", "elk"]), "inconsistent"),
        ("partial_fit", ([[0, 0, 0]], [["new", "elk"]]), "2 columns"),
        ("partial_fit", ([[0, 0, 0]], ["new"], [1, 2]), "cannot mix"),
        ("partial_fit", ([[0, 0, 0]], ["new"], None, [-1]), "Negative"),
        ("partial_fit", (None, ["new"]), "X is None"),
        ("remove", ([3, 40],), "no training row 40"),
        ("remove", (-1,), "no training row -1"),
        ("remove", (ROWS[:1],), "whole numbers"),
        ("remove", ([True, False],), "mask of 40"),
        ("remove", (range(40),), "all 40"),
        ("remove", (range(39),), "weight of 0"),
        ("remove", (range(37),), "total sample weight"),
    ],
)
def test_a_failed_call_changes_nothing(scale, call, arguments, message):
    model = KNeighborsClassifier(scale=scale).fit(ROWS, KINDS, np.arange(40) < 39)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, call)(*arguments)
    assert pickle.dumps(model) == before


def test_a_shallow_copy_is_updated_alone():
    model = KNeighborsRegressor(1).fit(ROWS, ROWS[:, 0])
    copies = [copy.copy(model).partial_fit(QUERIES[:1], [target]) for target in (100, 200)]
    assert [it.predict(QUERIES[:1])[0] for it in copies] == [100, 200]
    assert model.n_samples_fit_ == 40
    assert abs(model.predict(QUERIES[:1])[0]) < 5


def test_parameters_set_after_the_fit_take_effect():
    model = KNeighborsClassifier("auto").fit(ROWS, KINDS).set_params(n_neighbors=2, p=1)
    fresh = clone(model).fit(np.vstack([ROWS, QUERIES[:5]]), [*KINDS, *KINDS[:5]])
    assert answers(model.partial_fit(QUERIES[:5], KINDS[:5]), QUERIES) == answers(fresh, QUERIES)


def test_frames_are_matched_by_their_names():
    frame = pd.DataFrame(ROWS, columns=list("abc"))
    model = NearestNeighbors().fit(frame[:30]).partial_fit(frame[30:]).remove(frame["a"] > 0)
    assert_array_equal(model.kneighbors(frame), clone(model).fit(frame[frame["a"] <= 0]).kneighbors(frame))
    with pytest.raises(ValueError, match="same order"):
        model.partial_fit(frame[["c", "b", "a"]])


def test_precomputed_distances_can_only_be_removed():
    gaps, kept = np.abs(ROWS[:, :1] - ROWS[:, 0]), np.arange(40) % 3 > 0
    model = KNeighborsClassifier(metric="precomputed").fit(gaps, KINDS).remove(~kept)
    fresh = clone(model).fit(gaps[kept][:, kept], KINDS[kept])
    assert answers(model, gaps[:, kept]) == answers(fresh, gaps[:, kept])
    with pytest.raises(ValueError, match="whole matrix"):
        model.partial_fit(gaps[:1, kept], ["elk"])


def test_on_the_gpu(monkeypatch):
    if not HAS_CARD:
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    torch = pytest.importorskip("torch")
    pytest.importorskip("triton")
    added = torch.tensor(ROWS[36:], device="cuda") if HAS_CARD else ROWS[36:]
    model = NearestNeighbors(device="cuda").fit(ROWS[:36]).partial_fit(added).remove([3])
    fresh = NearestNeighbors().fit(np.delete(ROWS, 3, axis=0))
    assert [type(it).__name__ for it in model._predictor.index.segments] == ["GpuIndex"] * 2
    for method in ("kneighbors", "radius_neighbors"):
        assert plain(getattr(model, method)(ROWS[35:37])) == plain(getattr(fresh, method)(ROWS[35:37]))


def test_calls_that_have_no_meaning():
    with pytest.raises(NotFittedError):
        NearestNeighbors().remove(0)
    with pytest.raises(TypeError, match="no sample_weight"):
        nearkin.RadiusNeighborsRegressor().partial_fit(ROWS, ROWS[:, 0], np.ones(40))
