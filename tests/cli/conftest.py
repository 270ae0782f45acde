import json

import pytest
from typer.testing import CliRunner

from nearkin.cli.app import app


@pytest.fixture
def run():
    def invoke(*arguments, **keywords):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **keywords)

    return invoke


@pytest.fixture
def ok(run):
    """The standard output of a command that must succeed."""

    def output(*arguments, **keywords):
        outcome = run(*arguments, **keywords)
        assert outcome.exit_code == 0, outcome.stderr
        return outcome.stdout

    return output


@pytest.fixture
def evaluate(run):
    """The JSON result of `evaluate --plain`."""

    def result(*arguments, **keywords):
        outcome = run("evaluate", *arguments, "--plain", "--json", **keywords)
        assert outcome.exit_code == 0, outcome.stderr
        return json.loads(outcome.stdout)

    return result


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Write each keyword's text to NAME.csv in the working folder."""
    monkeypatch.chdir(tmp_path)

    def write(**contents):
        for name, content in contents.items():
            (tmp_path / f"{name}.csv").write_text(content, encoding="utf-8")

    return write
