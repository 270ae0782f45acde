"""The groups and times of files that come after the training file."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import nearkin


def visits(rows, columns="visit,patient,day,x,y"):
    """Each patient's visits are nearly alike, so a row's own group would give its target away."""
    targets = np.random.default_rng(0).normal(size=10)
    cells = [
        {"visit": n, "patient": f"Pat{n % 10}", "day": np.datetime64("2024-01-01") + n}
        | {"x": n % 10 + n / 1000, "y": targets[n % 10] + n / 1000}
        for n in rows
    ]
    lines = [",".join(str(row[name]) for name in columns.split(",")) for row in cells]
    return "\n".join([columns, *lines, ""])


@pytest.mark.parametrize("grouping", ["--group patient --ignore day", "--time day --ignore patient"])
def test_added_rows_join_their_groups_as_in_a_fresh_fit(ok, files, grouping):
    files(first=visits(range(30)), later=visits(range(25, 60)), whole=visits(range(60)))
    options = ["--id", "visit", "--plain", "--weights", "distance", *grouping.split()]
    ok("fit", "first.csv", "-o", "updated", *options)
    ok("update", "updated", "later.csv", "--retune")
    ok("fit", "whole.csv", "-o", "fresh", *options)
    queries = pl.DataFrame({"x": [3.5, 7.0]})
    updated, fresh = (nearkin.load(name).predict_interval(queries) for name in ("updated", "fresh"))
    assert_array_equal(updated, fresh)
    assert_array_equal(
        nearkin.load("updated")._predictor.targets.groups, nearkin.load("fresh")._predictor.targets.groups
    )
    assert b"pat3" not in Path("updated").read_bytes().lower()


def test_rows_without_the_column_form_one_new_group(ok, files):
    files(first=visits(range(30), "patient,x,y"), later=visits(range(30, 35), "x,y"))
    ok("fit", "first.csv", "-o", "model", "--plain", "--group", "patient")
    ok("update", "model", "later.csv")
    assert nearkin.load("model")._predictor.targets.groups.tolist() == [*range(10)] * 3 + [10] * 5


@pytest.mark.parametrize(("start", "early"), [(27, "3 test rows"), (30, None)])
def test_a_test_file_that_is_not_later_is_noticed(evaluate, files, start, early):
    files(train=visits(range(30), "day,x,y"), test=visits(range(start, 40), "day,x,y"))
    notices = json.dumps(evaluate("train.csv", "--test", "test.csv", "--time", "day")["notices"])
    assert (early in notices) if early else ("later rows" not in notices)
