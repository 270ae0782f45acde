"""The docs' examples run, and their links lead somewhere."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from nearkin import KNeighborsClassifier, KNeighborsRegressor
from nearkin.cli.app import app
from tests.stand_ins import write_stand_ins

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]

# A command or a block of Python with one of these words needs a GPU, a cluster or an extra, and is not run.
NEEDS_AN_EXTRA = re.compile(r"cuda|dask|--embed|embed=|--scheduler|tensorflow|scanpy|umap")

COMMAND = re.compile(r"(?:\$ )?(?:cat (?P<piped>\S+) \| )?(?:\.venv/bin/)?nearkin (?P<arguments>.*)")


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def examples(page):
    """Each block of Python and each nearkin command, in order, as (function that runs it, text)."""
    for block in tokens(page):
        if block.type != "fence":
            continue
        if block.info == "python":
            yield run_doctest if block.content.startswith(">>>") else run_script, block.content
        else:
            lines = block.content.replace("\\\n", "").splitlines()
            yield from ((run_command, line) for line in lines if COMMAND.match(line))


def runnable(page):
    return [(run, text) for run, text in examples(page) if not NEEDS_AN_EXTRA.search(text)]


def run_script(text, names):
    exec(text, names)


def run_doctest(text, names):
    example = doctest.DocTestParser().get_doctest(text, names, "example", None, 0)
    assert not doctest.DocTestRunner(verbose=False).run(example).failed


def run_command(text, names=None):
    command = COMMAND.match(text)
    piped = command["piped"] and Path(command["piped"]).read_bytes()
    arguments = shlex.split(command["arguments"], comments=True)
    outcome = CliRunner().invoke(app, arguments, input=piped, catch_exceptions=False)
    assert outcome.exit_code == 0, f"{text}\n{outcome.stderr}"


def readers_names():
    """The data and fitted models that a page takes its reader to have. It imports all else itself."""
    rows = np.random.default_rng(0).normal(size=(70, 3))
    labels = (rows[:, 0] > 0).astype(int)
    X, y = rows[:60], labels[:60]
    return {
        "X": X,
        "y": y,
        "X_new": rows[60:],
        "y_new": labels[60:],
        "model": KNeighborsClassifier().fit(X, y),
        "regressor": KNeighborsRegressor().fit(X, X[:, 0]),
    }


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    write_stand_ins(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_command("nearkin fit dating.txt --plain -o dating.nearkin")
        run_command("nearkin fit shop.csv --plain -o shop.nearkin")
    return folder


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "work"))
    names = readers_names()
    for run, text in runnable(page):
        run(text, names)


def anchors(page):
    """The ids that GitHub gives to a page's headings."""
    parsed = tokens(page)
    titles = [parsed[at + 1].content for at, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    inline = [child for token in tokens(page) for child in token.children or []]
    broken = []
    for link in filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline)):
        if "://" in link:
            continue
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_no_install_command_looks_for_nearkin_in_a_registry():
    by_name = re.compile(r"pip install (-\S+ )*[\"']?nearkin\b(?!\S* @)")
    files = [*PAGES, *ROOT.glob("src/**/*.py")]
    assert not [file for file in files if by_name.search(file.read_text(encoding="utf-8"))]
