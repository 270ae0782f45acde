"""The keywords and single rows that Python users give, and what they are told when one is wrong."""

from dataclasses import fields

import pandas as pd
import pytest

import nearkin
from nearkin.workflows import options
from nearkin.workflows.keywords import EvaluateKeywords, FitKeywords, LayoutKeywords

BIRDS = pd.DataFrame(
    {"wings": [14, 16, 90, 99], "legs": [2, 3, 9, 8], "kind": ["wren", "wren", "owl", "owl"]}
)
FIT_GROUPS = options.Layout, options.Roles, options.Learning, options.Sampling


@pytest.fixture
def model():
    return nearkin.fit(BIRDS, "kind", plain=True, k=1)


@pytest.mark.parametrize(
    ("typed", "groups"),
    [
        (LayoutKeywords, [options.Layout]),
        (FitKeywords, FIT_GROUPS),
        (EvaluateKeywords, [*FIT_GROUPS, options.Testing]),
    ],
)
def test_type_checkers_see_every_option(typed, groups):
    assert set(typed.__annotations__) == {it.name for group in groups for it in fields(group)} - {"target"}


@pytest.mark.parametrize(
    ("call", "given", "meant"),
    [
        ("predict", "coverge", "coverage"),
        ("update", "remov", "remove"),
        ("evaluate", "reprot", "report"),
        ("evaluate", "cv", "folds"),
        ("fit", "n_neighbors", "k"),
    ],
)
def test_a_wrong_keyword_gets_a_suggestion(model, call, given, meant):
    function = getattr(model if hasattr(model, call) else nearkin, call)
    with pytest.raises(TypeError, match=f"Did you mean {meant}="):
        function(BIRDS, **{given: 1})


def test_rows_given_as_remove_are_told_where_to_go(model):
    with pytest.raises(ValueError, match=r"update\(rows, remove=True\)"):
        model.update(remove=BIRDS[:1])


def test_a_series_is_one_row(model):
    assert model.predict(BIRDS.iloc[2]).equals(model.predict(BIRDS.iloc[2].to_dict()))
    assert model.explain(BIRDS.iloc[2])[0].prediction == "owl"


def test_a_dict_of_columns_is_told_from_a_row(model):
    with pytest.raises(TypeError, match="A dict is one row"):
        model.predict(BIRDS.to_dict("list"))
