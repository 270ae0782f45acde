import datetime
import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import xxhash
from sklearn.base import BaseEstimator, clone
from sklearn.neighbors import KNeighborsClassifier as TheirClassifier

import nearkin
from nearkin.estimators.base import predictor_of
from nearkin.persistence import container, load_predictor, save_predictor
from nearkin.persistence.parts import PARTS
from nearkin.search.gpu import GpuIndex
from tests.io.saved_models import make

X = make.inputs()["numbers"]
y = np.arange(len(X)) % 3
SHIPPED = sorted(make.HERE.glob("format-*/*.nearkin"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nearkin"


@pytest.fixture
def saved(path):
    nearkin.save(nearkin.KNeighborsClassifier(1).fit(X[:4], y[:4]), path)
    return path


def test_every_public_estimator_has_a_shipped_file():
    public = [getattr(nearkin, name) for name in nearkin._HOMES]
    estimators = {kind for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)}
    assert {type(estimator) for estimator, *_ in make.recipes().values()} == estimators
    assert {path.stem for path in SHIPPED if path.parent.name == f"format-{container.FORMAT}"} >= set(
        make.recipes()
    )
    assert all(isinstance(kind.find(), type) for kind in PARTS.values())


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_shipped_files_still_give_their_answers(file):
    expected = json.loads(file.with_suffix(".json").read_text())
    given = make.answers(nearkin.load(file), expected["form"])
    for method, answer in expected["answers"].items():
        if np.array(answer).dtype.kind == "f":  # exp and log differ in the last bit between systems
            np.testing.assert_allclose(given[method], answer, rtol=1e-9, atol=1e-12)
        else:
            assert given[method] == answer


def test_loaded_models_answer_exactly_alike_in_a_new_process(tmp_path):
    expected = {}
    for name in make.recipes():
        model, form = make.fitted(name)
        expected[name] = make.answers(model, form)
        nearkin.save(model, tmp_path / f"{name}.{form}")
    script = """
import json, pathlib, sys, nearkin
from tests.io.saved_models.make import answers
files = pathlib.Path(sys.argv[1]).iterdir()
print(json.dumps({file.stem: answers(nearkin.load(file), file.suffix[1:]) for file in files}))
"""
    root = Path(__file__).parents[2]
    assert json.loads(subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=root)) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}},
        {"metric": "seuclidean", "metric_params": {"V": X.var(axis=0)}},
        {"p": np.inf, "metric_params": {"w": np.array([1, 0, 2])}},
        {"metric": "sqeuclidean", "metric_params": {"w": [1, 2, 3]}},
        {"metric": "correlation", "class_weight": {0: 2.0, np.int64(1): 0.5}},
    ],
    ids=lambda options: options.get("metric", "minkowski"),
)
def test_no_option_is_lost(path, options):
    model = nearkin.KNeighborsClassifier(**options).fit(X, y, sample_weight=1 + y / 2)
    nearkin.save(model, path)
    loaded = nearkin.load(path)
    assert repr(clone(loaded)) == repr(model)
    np.testing.assert_array_equal(loaded.kneighbors(X + 0.3), model.kneighbors(X + 0.3))
    np.testing.assert_array_equal(loaded.predict_proba(X + 0.3), model.predict_proba(X + 0.3))


@pytest.mark.parametrize(("scale", "label"), [("none", "A"), ("minmax", "B")])
def test_scaling_is_kept(path, scale, label):
    nearkin.save(nearkin.KNeighborsClassifier(1, scale=scale).fit([[0, 0], [1, 100]], ["A", "B"]), path)
    assert nearkin.load(path).predict([[1, 30]]) == [label]


@pytest.mark.parametrize(
    "labels", [[True, False], np.int8([-7, 9]), ["", "é\0中"], np.array(["\ud800", "=1"], object), [2**62, 1]]
)
def test_labels_and_column_names_keep_their_type(path, labels):
    frame = pd.DataFrame({"größe": [0, 9]})
    nearkin.save(nearkin.KNeighborsClassifier(1).fit(frame, labels), path)
    np.testing.assert_array_equal(nearkin.load(path).predict(frame), np.array(labels), strict=True)
    assert nearkin.load(path).feature_names_in_.tolist() == ["größe"]


@pytest.mark.parametrize("classes", [255, 256, 257])
def test_many_classes_keep_their_numbers(path, classes):
    labels = np.column_stack([np.arange(classes) % 2, np.arange(classes)])
    nearkin.save(nearkin.KNeighborsClassifier(1).fit(labels, labels), path)
    np.testing.assert_array_equal(nearkin.load(path).predict(labels), labels)


def test_every_type_of_value_comes_back(path):
    values = [
        *(None, 2**70, -0.0, float("-inf"), float("nan"), b"\0", (1, [2.5, ()]), {(1, 2): {"float": "1"}}),
        *(datetime.date(2024, 2, 29), datetime.datetime(2024, 2, 29, 1, tzinfo=datetime.UTC)),
        *(np.float32(0.1), np.str_("owl"), np.datetime64("2024-01-01"), np.empty((0, 3)), np.array([], "U2")),
        *(X[::9, ::2], np.array([[1, None], ["a", 2.5]], object), np.array([["a", "bc"]] * 2).T),
    ]
    origin = {"values": values, "columns": np.asfortranarray(X), "random": np.random.RandomState(3)}
    save_predictor(predictor_of(nearkin.NearestNeighbors().fit(X)), origin, path)
    back = load_predictor(path)[1]
    assert repr(back["values"]) == repr(values)
    assert (back["columns"].flags.f_contiguous, back["random"].rand()) == (True, origin["random"].rand())


def test_a_model_fitted_on_a_gpu_opens_and_predicts_without_one(path):
    model = nearkin.KNeighborsClassifier().fit(X, y)
    expected, index = model.predict(X), GpuIndex.__new__(GpuIndex)
    vars(index).update(rows=X, metric=model._predictor.index.metric, shape=X.shape)
    model._hold(
        replace(model._predictor, index=index, params=model._predictor.params._replace(device="cuda"))
    )
    nearkin.save(model, path)
    assert (nearkin.load(path).predict(X) == expected).all()


def test_what_cannot_be_saved_is_named_and_costs_no_file(saved):
    class Mine(nearkin.KNeighborsClassifier):
        pass

    before = saved.read_bytes()
    for model, message in [
        (nearkin.KNeighborsClassifier(weights=np.exp).fit(X, y), "model.weights is a function"),
        (nearkin.NearestNeighbors(metric=lambda a, b: 0).fit(X), "model.metric is a function"),
        (nearkin.KNeighborsClassifier(), "not fitted"),
        (nearkin.KNeighborsClassifier().fit(X, y).set_params(weights="odd"), "'weights' parameter"),
        (Mine().fit(X, y), "model is a Mine"),
        (TheirClassifier().fit(X, y), "nearkin's own"),
    ]:
        with pytest.raises(ValueError, match=message):
            nearkin.save(model, saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_no_cut_or_altered_byte_goes_unnoticed(saved):
    whole = saved.read_bytes()
    cut = [whole[:length] for length in range(0, len(whole), 31)]
    altered = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), 3)]
    for content in [*cut, *altered, whole + b"\0", pickle.dumps(X)]:
        saved.write_bytes(content)
        with pytest.raises(nearkin.DataError, match=r"model\.nearkin.*cut off"):
            nearkin.load(saved)


def test_the_file_is_safetensors_and_ends_in_the_checksum_of_the_rest(path):
    tensors = {dtype.name: np.arange(6).astype(dtype).reshape(2, 3) for dtype in container._CODES}
    tensors |= {"empty": np.empty((0, 3)), "scalar": np.array(7), "pieces": np.arange(600_001.0)}
    container.write_container(path, ["text"], tensors)
    theirs, (_, structure, ours) = safetensors.numpy.load_file(path), container.read_container(path)
    assert theirs.pop("checksum").tobytes() == xxhash.xxh3_128_digest(path.read_bytes()[:-16])
    assert json.loads(theirs.pop("structure").tobytes()) == structure == ["text"]
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(theirs[name], tensor, strict=True)
        np.testing.assert_array_equal(ours[name], tensor, strict=True)


@pytest.mark.parametrize("shape", [[2**45], [-(2**45), -1], [-1], [0, 2**70], ["x", 2**45], [1.5], None])
def test_a_header_cannot_ask_for_more_memory_than_the_file_holds(saved, shape):
    whole = saved.read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")
    entries = json.loads(whole[8:end])
    entries["0"]["shape"] = shape
    text = json.dumps(entries, separators=(",", ":")).encode()
    saved.write_bytes(len(text).to_bytes(8, "little") + text + whole[end:])
    with pytest.raises(nearkin.DataError, match="cut off or altered"):
        nearkin.load(saved)


def test_a_loaded_model_does_not_depend_on_its_file(saved):
    model = nearkin.load(saved)
    saved.write_bytes(bytes(saved.stat().st_size))
    assert model.predict(X[:4]).tolist() == y[:4].tolist()


def test_a_newer_file_asks_for_an_upgrade(saved):
    saved.write_bytes(saved.read_bytes().replace(b'format\\": 2', b'format\\": 9'))
    with pytest.raises(nearkin.DataError, match=r"in format 9.*Upgrade"):
        nearkin.load(saved)


def test_only_listed_classes_with_consistent_parts_are_built(saved):
    _, structure, tensors = container.read_container(saved)
    targets = structure["model"]["object"]["fields"]["targets"]["object"]["fields"]["encoded"]
    tensors[targets["object"]["fields"]["values"]["array"]["tensor"]][0, 0] = 99
    container.write_container(saved, structure, tensors)
    with pytest.raises(nearkin.DataError, match="class that is not listed"):
        nearkin.load(saved)
    container.write_container(saved, {"model": {"object": {"kind": "pathlib.Path", "fields": {}}}}, {})
    with pytest.raises(nearkin.DataError, match="no known kind"):
        nearkin.load(saved)
