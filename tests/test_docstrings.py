"""Every public class and function explains its parameters, and has an example that runs."""

import doctest
import inspect

import numpy as np
import pytest

import nearkin
from nearkin.io.dataset import Dataset
from nearkin.io.reader import read_batches
from nearkin.io.schema import Schema
from nearkin.predictors.explanation import Explanation, Explanations

NAMES = {name: getattr(nearkin, name) for name in nearkin._HOMES}
PUBLIC = [*NAMES.values(), Dataset, Schema, read_batches, Explanation, Explanations]


def is_called_by_users(public):
    """Results and exceptions are only received."""
    return inspect.isfunction(public) or hasattr(public, "get_params") or hasattr(public, "query_radius")


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_the_examples_run(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"nearkin": nearkin, "np": np, public.__name__: public, **NAMES}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    results = [runner.run(test) for test in doctest.DocTestFinder().find(public, globs=names)]
    assert not any(result.failed for result in results)
    assert any(result.attempted for result in results)
    assert "+SKIP" not in public.__doc__


@pytest.mark.parametrize(
    "public", list(filter(is_called_by_users, PUBLIC)), ids=lambda public: public.__name__
)
def test_every_parameter_is_described(public):
    described = public.__doc__.partition("Parameters\n")[2]
    named = [it.name for it in inspect.signature(public).parameters.values() if it.kind != it.VAR_KEYWORD]
    assert [name for name in named if name not in described] == []
