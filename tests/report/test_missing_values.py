"""A report of a table in which a value is missing from one fold's test rows only."""

import numpy as np
import polars as pl
import pytest

import nearkin


@pytest.mark.filterwarnings("error::nearkin.ChangedInputWarning")
@pytest.mark.parametrize("target", ["size", "is_large"])
def test_the_map_is_drawn_where_one_value_is_missing(tmp_path, target):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), list("abc"))
    targets = {"size": table["a"] + table["b"], "is_large": table["a"] + table["b"] > 0}
    table = table.with_columns(table["a"].clone().scatter(5, None), y=targets[target])
    nearkin.evaluate(table, "y", folds=3, report=tmp_path / "page.html")
    assert "Map of the rows" in (tmp_path / "page.html").read_text(encoding="utf-8")
