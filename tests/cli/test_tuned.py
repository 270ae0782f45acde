"""The commands without `--plain`, on raw tables and on images."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw
from rich.console import Console

import nearkin
from nearkin.cli import console, pictures


@pytest.fixture
def fruit(files):
    """Ripe if heavy or red. The noise is on a far larger scale, and two rows have no target."""
    random = np.random.default_rng(0)
    weight, colour = random.uniform(1, 2, 200).round(3), random.choice(["red", "green", "grey"], 200)
    frame = pl.DataFrame(
        {
            "noise": random.normal(0, 1e4, 200).round(1),
            "weight": pl.Series(weight).scatter(5, None),
            "colour": colour,
            "day": np.datetime64("2024-01-01") + random.integers(0, 99, 200),
            "state": pl.Series(np.where((weight > 1.6) | (colour == "red"), "ripe", "raw")).scatter(
                [7, 8], None
            ),
        }
    )
    files(fruit=frame.write_csv())
    return frame


@pytest.fixture
def marks(files):
    """Light rings and crosses on black, and a photo of a thin dark ring near the side of a wide page."""
    for at in range(24):
        image, low, high = Image.new("L", (20, 20)), 3 + at % 3, 14 + at % 4
        pen, name = ImageDraw.Draw(image), ["ring", "cross"][at % 2]
        if name == "ring":
            pen.ellipse((low, 3, high, 16), outline=255 - at, width=2)
        else:
            pen.line((low, 3, high, 16), 255 - at, 2)
            pen.line((high, 3, low, 16), 255, 2)
        Path("marks", name).mkdir(parents=True, exist_ok=True)
        image.save(f"marks/{name}/{at}.png")
    photo = Image.new("RGB", (1200, 500), "ivory")
    ImageDraw.Draw(photo).ellipse((900, 100, 1050, 280), outline="navy", width=5)
    photo.save("photo.jpg")


def test_a_raw_table_is_tuned_and_the_choices_are_told(run, ok, fruit):
    outcome = run("evaluate", "fruit.csv", "--json", "--report", "page.html")
    result = json.loads(outcome.stdout)
    assert (result["estimator"], result["n_test"]) == ("AutoClassifier", 198)
    assert result["accuracy"] >= 0.9
    assert set(list(result["importances"])[:2]) == {"weight", "colour"}
    assert "no target are left out: 2" in outcome.stderr
    assert "ripe" in Path("page.html").read_text(encoding="utf-8")
    assert "Chosen from the training rows: k " in ok("evaluate", "fruit.csv", "--holdout", 0.2)


def test_what_is_given_stays_fixed(ok, fruit):
    given = {"k": 4, "weights": "distance", "metric": "euclidean", "scale": "standard"}
    for name, value in given.items():
        option = "-k" if name == "k" else f"--{name}"
        result = json.loads(ok("fit", "fruit.csv", option, value, "-o", "model", "--json"))
        assert result["settings"][name] == value
        assert set(result["chosen"]) & set(given) == set(given) - {name}


def test_a_tuned_model_predicts_as_in_python_and_flags_other_units(ok, fruit):
    ok("fit", "fruit.csv", "-o", "model")
    answers = pl.read_csv(io.StringIO(ok("predict", "model", "fruit.csv")))
    assert answers["prediction"].to_list() == nearkin.load("model").predict(fruit).tolist()
    assert not answers["far"].any()
    assert "far from everything" in ok("predict", "model", "--values", "0,1500,red,2024-02-01")
    assert "line 2 " in ok("explain", "model", "fruit.csv", "--row", 1)
    assert len(ok("neighbors", "fruit.csv", "-k", 1).splitlines()) == 201

    model = nearkin.AutoClassifier().fit(fruit.drop("state").rename({"day": " day  picked"}), fruit["state"])
    nearkin.save(model, "from-python")
    case = "colour=red,weight=,day picked=1 Feb 2024,noise=0"
    assert json.loads(ok("predict", "from-python", "--values", case, "--json"))["prediction"] == "ripe"


def test_a_kept_id_counts(ok, files):
    files(rows="id,noise,half\n" + "".join(f"{at},{at * 7 % 5}.5,{'ab'[at > 30]}\n" for at in range(1, 61)))
    assert (
        json.loads(ok("fit", "rows.csv", "--keep", "id", "-o", "model", "--json"))["importances"]["id"] > 0.5
    )


def test_prototypes_are_shown_in_the_tables_units(run, ok, fruit):
    whole = json.loads(ok("fit", "fruit.csv", "-o", "model", "--json"))
    assert (
        json.loads(ok("fit", "fruit.csv", "--prototypes", 6, "-o", "model", "--json"))["bytes"]
        < whole["bytes"] / 2
    )
    prototypes = json.loads(ok("inspect", "model", "--json"))["prototypes"]
    assert (len(prototypes), {prototype["class"] for prototype in prototypes}) == (6, {"raw", "ripe"})
    assert all(1 <= prototype["values"]["weight"] <= 2 for prototype in prototypes)
    assert "prototype of" in ok("inspect", "model")
    assert "Predicted state: ripe" in ok("explain", "model", "--values", "0,1.9,red,2024-02-01")
    for option, message in [("-k 3", "its own distance"), ("--target weight", "regression")]:
        assert message in run("fit", "fruit.csv", "--prototypes", 6, "-o", "model", *option.split()).stderr


@pytest.mark.parametrize("options", [[], ["--prototypes", 4]], ids=["all", "prototypes"])
def test_a_photo_of_one_character_is_recognised_and_drawn(ok, marks, options):
    ok("fit", "marks", "-o", "model", *options)
    answers = pl.read_csv(io.StringIO(ok("predict", "model", "photo.jpg", "marks/cross")))
    assert answers["prediction"].to_list() == ["ring"] + ["cross"] * 12
    assert answers["file"][0] == "photo.jpg"
    drawn = ok("explain", "model", "photo.jpg")
    assert all(text in drawn for text in ("this image", "ring: ", "@@"))
    assert ("@@" in ok("inspect", "model")) == bool(options)


def test_images_with_a_given_metric_keep_it(ok, marks):
    result = json.loads(ok("fit", "marks", "--metric", "manhattan", "-o", "model", "--json"))
    assert (result["settings"]["metric"], "k" in result["chosen"]) == ("manhattan", True)
    assert "image ring/0.png" in ok("explain", "model", "marks/ring/0.png")


def test_a_terminal_gets_two_pixels_a_character(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(console, "out", Console(file=screen, color_system="truecolor", no_color=False))
    image = np.zeros((16, 16, 3), np.uint8)
    image[0, 0], image[1, 0] = (255, 0, 0), (0, 0, 255)
    pictures.draw([image], [["\x1b[2J"]])
    assert "\x1b[38;2;255;0;0;48;2;0;0;255m▀" in screen.getvalue()
    assert (screen.getvalue().count("▀"), "\x1b[2J" in screen.getvalue()) == (16 * 8, False)


def test_a_blank_page_is_named_and_a_plain_model_says_that_it_only_resizes(run, ok, marks):
    ok("fit", "marks", "--prototypes", 2, "-o", "model")
    Image.new("L", (90, 90), 255).save("marks/ring/empty.png")
    assert "marks/ring: image empty.png is blank" in run("predict", "model", "marks/ring").stderr
    ok("fit", "marks", "--plain", "-o", "model")
    assert "only resized" in run("predict", "model", "photo.jpg").stderr
