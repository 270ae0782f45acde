import datetime

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from nearkin.cli.app import app


@pytest.fixture
def command():
    """The standard output of a command that must succeed, with keywords given as its options."""

    def run(*arguments, **options):
        for name, value in options.items():
            flag = "-" * min(2, len(name)) + name.replace("_", "-")
            arguments += (flag,) if value is True else (flag, value)
        outcome = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.stderr
        return outcome.stdout

    return run


@pytest.fixture
def loans(tmp_path, monkeypatch):
    """A table with ids, groups, dates, categories and missing values. The working folder is empty."""
    monkeypatch.chdir(tmp_path)
    random, rows = np.random.default_rng(0), 120
    income, age = random.normal(50, 10, rows).round(2), random.integers(20, 70, rows)
    start = datetime.date(2024, 1, 1)
    return pl.DataFrame(
        {
            "loan": [f"L{row:03}" for row in range(rows)],
            "branch": [f"branch {row % 12}" for row in range(rows)],
            "day": [start + datetime.timedelta(int(days)) for days in random.integers(300, size=rows)],
            "income": income,
            "age": [None if row % 9 == 0 else int(years) for row, years in enumerate(age)],
            "home": [None if row % 11 == 0 else ["own", "rent", "other"][row % 3] for row in range(rows)],
            "insured": random.random(rows) < 0.5,
            "rate": (income / 10 + random.normal(0, 0.5, rows)).round(3),
            "status": np.where(income + random.normal(0, 8, rows) > 45, "paid", "late"),
        }
    )
