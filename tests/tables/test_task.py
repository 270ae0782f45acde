import polars as pl
import pytest

from nearkin.tables.task import guess_task


@pytest.mark.parametrize(
    ("name", "values", "task"),
    [
        ("y", ["a", "b"], "classification"),
        ("y", [True, False], "classification"),
        ("y", [1.0, 2.0, None] * 9, "classification"),
        ("y", [0.5, 1.5] * 9, "regression"),
        ("y", [100, 250, 175, 320, 90], "regression"),
        ("rings", list(range(28)) * 9, "regression"),
        ("Class", list(range(28)) * 9, "classification"),
    ],
)
def test_the_task_follows_the_target(name, values, task):
    assert guess_task(pl.Series(name, values))[0] == task
