import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from nearkin import (
    AutoClassifier,
    AutoRegressor,
    ImageClassifier,
    KNeighborsClassifier,
    KNeighborsRegressor,
    PrototypeClassifier,
)
from nearkin.report import Score, render_report

SCRIPT = "<script>top.ran=1</script>"
LABELS = [
    SCRIPT,
    '"><img src=x onerror=top.ran=1>',
    "</style>{{7*7}}",
    "[red]",
    "=1+1",
    "好瓜",
    "שלום",
    "W" * 58,
]

# Measures each page in a frame of each width.
HARNESS = """<!DOCTYPE html><meta charset="utf-8"><body><script>
const results = {};
for (const [name, page] of Object.entries(PAGES)) for (const width of [340, 1200]) {
  const frame = Object.assign(document.createElement("iframe"), {width, height: 800, srcdoc: page});
  frame.onload = () => {
    const doc = frame.contentDocument, all = selector => [...doc.querySelectorAll(selector)];
    const spills = item => item.scrollWidth > item.clientWidth + 1;
    results[name + " " + width] = {
      text: doc.body.innerText,
      spilled: all("html, section, article, aside, #scores > div").filter(spills).map(item => item.tagName),
      broken: all("img").filter(image => !image.naturalWidth).length,
      foreign: all("script, link, iframe, a, [src]:not([src^='data:image/png'])").length,
      flat: all("svg").filter(chart => chart.clientWidth < 150 || !chart.querySelector("path[d^=M]")).length,
    };
  };
  document.body.append(frame);
}
onload = () => document.body.innerText = JSON.stringify({results, ran: "ran" in window});
</script>"""


@pytest.fixture(scope="module")
def pages(trial, table, blobs, bars):
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 240))
    words = {
        SCRIPT: x[0],
        "列 " * 40: x[1],
        "kind": random.choice(LABELS, 240),
        "<i>y": random.choice(LABELS, 240),
    }
    hostile = trial(AutoClassifier(), table(words, target="<i>y"))
    gaps = np.where(x[1] > 1, np.nan, x[1])
    days = np.datetime64("2020-01-01") + random.integers(900, size=240)
    mixed = table({"size": gaps, "day": days, "big": x[2] > 0, "y": 1e7 * x[0] + 1e9})
    wide = random.normal(size=(2, 4000))
    many = table({"a": wide[0], "b": wide[1], "y": [f"class {at}" for at in random.integers(246, size=4000)]})
    return {
        "hostile": render_report(
            [hostile], {SCRIPT: SCRIPT}, [SCRIPT + "\u202e\0\ud800"], [Score(*[SCRIPT] * 3)]
        ),
        "folds": render_report([trial(KNeighborsClassifier("auto"), blobs, fold) for fold in range(4)]),
        "regression": render_report([trial(AutoRegressor(), mixed)]),
        "many classes": render_report([trial(KNeighborsClassifier(), many)]),
        "images": render_report([trial(ImageClassifier(), bars)]),
        "image prototypes": render_report([trial(PrototypeClassifier(4), bars)]),
        "table prototypes": render_report([trial(PrototypeClassifier(6), blobs)]),
    }


@pytest.fixture(scope="module")
def browser(pages, tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    folder = tmp_path_factory.mktemp("browser")
    # Without its policy, the page would run any script that slipped through the escaping.
    unguarded = {name: re.sub("<meta http-equiv.*", "", page) for name, page in pages.items()}
    (folder / "all.html").write_text(HARNESS.replace("PAGES", json.dumps(unguarded).replace("<", "\\u003c")))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    flags += "--disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        chromium,
        *flags.split(),
        f"--user-data-dir={folder / 'profile'}",
        (folder / "all.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_every_page_fits_wide_and_narrow_screens(browser, pages):
    assert len(browser["results"]) == 2 * len(pages)
    for name, seen in browser["results"].items():
        assert (seen["spilled"], seen["broken"], seen["flat"]) == ([], 0, 0), name


def test_users_text_stays_text(browser):
    assert not browser["ran"]
    assert not any(seen["foreign"] for seen in browser["results"].values())
    shown = browser["results"]["hostile 1200"]["text"]
    for words in [*LABELS, "Predicting <i>y", SCRIPT + r"\u202e\x00\ud800"]:
        assert words in shown


def test_each_page_has_its_sections(pages):
    for name, page in pages.items():
        outcome = ["predictions", "residuals"] if name == "regression" else ["confusion", "classes"]
        expected = [*outcome, "curve", "importances", "map", *["prototypes"] * ("proto" in name), "mistakes"]
        assert re.findall(r'<section id="(\w+)"', page) == expected, name
        assert "default-src 'none'" in page
        assert "private" not in page, "the page shows the data's folder"
        assert len(page.encode()) < 200_000
        assert not re.search(r"\bnan\b|\bNone\b", page), name
    assert "160 rows in 4 folds" in pages["folds"]


def test_a_given_score_replaces_its_namesake_and_the_page_is_repeatable(trial, blobs):
    arguments = (
        [trial(KNeighborsClassifier(), blobs)],
        {},
        [],
        [Score("Accuracy", "90 ± 3%"), Score("Log loss", "0.2")],
    )
    page = render_report(*arguments)
    assert re.findall("<dt>(.*?)</dt>", page) == ["Accuracy", "Balanced accuracy", "Baseline", "Log loss"]
    assert "90 ± 3%" in page
    assert page == render_report(*arguments)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1.5, 2.5], ["a", "b"]),
        ([1.5] * 20, [True, False, False, False] * 5),
        (np.arange(20) ** 2 * 1e150, [0, 1, 1, 0, 7] * 4),
        (np.arange(20) ** 0.5, [2.5] * 20),
        (np.arange(20) ** 0.5, np.arange(20) * 1e200),
        (np.arange(20) ** 0.5, np.arange(20) * 1e-200),
    ],
)
def test_tiny_and_odd_tables(trial, table, x, y):
    numeric = isinstance(y[0], float)
    data = table({"x": x, "y": y}, task="regression" if numeric else "classification", keep=["x"])
    page = render_report([trial((KNeighborsRegressor if numeric else KNeighborsClassifier)(1), data)])
    assert "The worst mistakes" in page
    assert not re.search(r"\b(nan|inf)\b", page)


def test_test_labels_of_another_type_and_unseen_classes(trial, table):
    fitted = trial(KNeighborsClassifier(1), table({"x": np.arange(12) % 2 * 1.5, "y": [1, 2] * 6}))
    fitted = replace(fitted, test=replace(fitted.test, y=pl.Series(["1", "1", "1.5"])))
    assert "1 mistake in 3" in render_report([fitted])


def test_the_page_does_not_grow_with_the_rows(trial, table):
    x = np.random.default_rng(0).normal(size=(2, 200_000))
    page = render_report([trial(KNeighborsRegressor(), table({"a": x[0], "b": x[1], "y": x[0] * x[1]}))])
    assert len(page.encode()) < 120_000
