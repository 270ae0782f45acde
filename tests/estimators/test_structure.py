"""The rules that keep the estimators thin, and their parts free of scikit-learn."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin
from nearkin.predictors.params import KINDS

PACKAGE = Path(nearkin.__file__).parent


@pytest.mark.parametrize("name", KINDS)
def test_an_estimator_has_few_bases_and_the_parameters_of_its_kind(name):
    estimator = getattr(nearkin, name)
    assert len([base for base in estimator.__mro__ if base.__module__.startswith("nearkin")]) <= 5
    assert set(estimator().get_params()) == set(KINDS[name].params) == set(estimator._parameter_constraints)


def test_type_checkers_see_every_top_level_name():
    block = next(it for it in ast.parse((PACKAGE / "__init__.py").read_text()).body if isinstance(it, ast.If))
    seen = {alias.asname: statement.module for statement in block.body for alias in statement.names}
    homes = {name: getattr(nearkin, name).__module__ for name in nearkin._HOMES}
    assert seen == homes | dict.fromkeys(nearkin._REEXPORTED, "sklearn.neighbors")


def test_nothing_writes_to_sys_modules():
    writing = re.compile(r"del sys.modules|sys.modules(\[.*\] = |\.(update|setdefault|pop))")
    assert [path.name for path in PACKAGE.rglob("*.py") if writing.search(path.read_text("utf-8"))] == []


def test_the_parts_fit_predict_and_save_without_scikit_learn(tmp_path):
    script = """
import sys
import numpy as np
from nearkin.persistence import load_predictor, save_predictor
from nearkin.predictors.fitting import fit_predictor
from nearkin.predictors.params import Params, TrainingData

X = np.random.default_rng(0).normal(size=(50, 2))
auto = Params(n_neighbors="auto", weights="auto", metric="auto", scale="auto")
for name, params in [("KNeighborsClassifier", Params(n_neighbors=3)), ("AutoClassifier", auto)]:
    save_predictor(fit_predictor(name, params, TrainingData(X, X[:, 0] > 0)), None, sys.argv[1])
    predictor, _ = load_predictor(sys.argv[1])
    assert predictor.predict(predictor.ask(np.array([[2.0, 0]]))) == [True]
assert not {"sklearn", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model"], check=True)


FLATS = pd.DataFrame({"area": [40, 45, 90, 95], "row": [1, 2, 3, 4]}, index=["elm", "<b>oak", "bay", "fir"])


@pytest.mark.parametrize("model", [nearkin.KNeighborsRegressor(2), nearkin.AutoRegressor(2, drop_ids=False)])
def test_explanations_name_rows_by_the_index_through_updates_and_files(model, tmp_path):
    model.fit(FLATS[:3], [1, 2, 3]).partial_fit(FLATS[3:], [4]).remove(0)
    nearkin.save(model, tmp_path / "model")
    why = nearkin.load(tmp_path / "model").explain(FLATS[3:].set_axis([77]))
    frame = why.to_frame()
    assert frame[["query", "row", "position", "row (input)"]].values.tolist() == [
        [77, "fir", 2, 4],
        [77, "bay", 1, 3],
    ]
    assert "fir" in repr(why)
    assert "<td>&lt;b&gt;oak</td>" in model.explain(FLATS[1:2])._repr_html_()


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(10, 18, 2),
        pd.date_range("2024-01-01", periods=4),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
    ],
)
def test_any_index_names_rows(index, tmp_path):
    frame = FLATS.set_axis(index)
    nearkin.save(nearkin.KNeighborsClassifier(1).fit(frame, list("abcd")).remove(0), tmp_path / "model")
    assert nearkin.load(tmp_path / "model").explain(frame[2:]).to_frame()["row"].tolist() == list(index[2:])


def test_other_input_gives_a_polars_frame_of_positions():
    frame = nearkin.KNeighborsClassifier(1).fit(np.eye(3), list("abc")).explain(np.eye(3)[::-1]).to_frame()
    assert isinstance(frame, pl.DataFrame)
    assert frame.select("query", "row", "prediction").rows() == [(0, 2, "c"), (1, 1, "b"), (2, 0, "a")]
