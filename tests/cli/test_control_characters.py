"""Control characters in users' text reach a terminal as text, and files and pipes as they are."""

import os
import sys

import polars as pl
import pytest

import nearkin
from nearkin.cli.destination import Destination

CODES = "\x1b[2J\x9b\x07"
FRAME = pl.DataFrame(
    {
        f"size{CODES}": [row / 7 for row in range(40)],
        "kind": [f"a{CODES}", "b"] * 20,
        f"label{CODES}": [f"low{CODES}"] * 20 + ["high"] * 20,
    }
)
NAME = f"data{CODES}.csv" if os.name == "posix" else "data.csv"


def is_escaped(text):
    return r"\x1b[2J" in text and not set(text) & set("\x1b\x9b\x07")


@pytest.fixture
def model(ok, files):
    FRAME.write_csv(NAME)
    ok("fit", NAME, "-o", "m")


@pytest.mark.usefixtures("model")
def test_tables_notices_and_errors(run):
    for command in [
        ["inspect", NAME],
        ["inspect", "m"],
        ["evaluate", NAME, "--show-predictions"],
        ["explain", "m", NAME, "--row", 1],
        ["predict", "m", "--values", "0.1,b"],
        ["update", "m", NAME, "--add"],
        ["predict", "m", f"absent{CODES}"],
        ["fit", NAME, "-o", "n", "--target", "absent"],
    ]:
        assert is_escaped(run(*command, color=True).output), command


@pytest.mark.usefixtures("model")
def test_a_pipe_and_a_file_keep_the_text(run):
    run("predict", "m", NAME, "-o", "out.csv")
    for source in ("out.csv", run("predict", "m", NAME, "-o", "-").stdout_bytes):
        assert pl.read_csv(source)["prediction"][0] == f"low{CODES}"


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("as_json", [False, True])
def test_rows_written_to_a_terminal(monkeypatch, as_json):
    screen, terminal = os.openpty()
    with open(terminal, "w") as stdout, open(screen, "rb", buffering=0) as shown:
        monkeypatch.setattr(sys, "stdout", stdout)
        Destination("-", as_json, []).write([FRAME.head(1)])
        print("end", flush=True)
        text = b""
        while b"end" not in text:
            text += shown.read(4096)
    assert is_escaped(text.decode().replace(r"\u001b", r"\x1b"))


@pytest.mark.filterwarnings("ignore::nearkin.tables.diagnostics.warnings.LeakWarning")
def test_explanations_summaries_and_errors_in_python():
    model = nearkin.AutoClassifier().fit(FRAME[:, :2], FRAME[:, 2])
    why = model.explain(FRAME[:1, :2])
    assert is_escaped(str(why))
    assert is_escaped(model.summary())
    assert why[0].to_dict()["prediction"] == f"low{CODES}"
    with pytest.raises(nearkin.DataError) as raised:
        nearkin.read(f"absent{CODES}")
    assert is_escaped(str(raised.value))
