"""Free text and vectors in files, from reading to the report."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from typer.testing import CliRunner

import nearkin
from nearkin.cli.app import app
from tests.texts import embeddings, tickets


@pytest.fixture
def frame():
    names = [f"Ann Lee{chr(97 + at // 26)}{chr(97 + at % 26)}" for at in range(90)]
    return tickets(90).assign(email=[f"user{at}@example.com" for at in range(90)], name=names)


def test_a_file_gives_what_a_frame_does_and_keeps_names_out(frame, tmp_path):
    frame.insert(0, "id", range(90))
    frame.to_csv(tmp_path / "tickets.csv", index=False)
    model = nearkin.fit(tmp_path / "tickets.csv", target="topic")
    assert model.schema.feature_names == ["text", "age"]
    model.save(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert b"example.com" not in content
    assert b"Ann Lee" not in content
    new = tickets(20, seed=1)
    pd.testing.assert_frame_equal(
        nearkin.Model.load(tmp_path / "model").predict(new), nearkin.fit(frame, target="topic").predict(new)
    )


def test_text_is_not_guessed_to_be_the_target(frame):
    assert nearkin.fit(frame[["topic", "text"]]).schema.target.name == "topic"


def test_options_decide_what_is_free_text(frame):
    def free(**options):
        model = nearkin.fit(frame, target="topic", **options)
        return [model.schema.feature_names[it.columns[0]] for it in model.predictor.encoder.blocks]

    assert (free(), free(free_text="name"), free(text="text")) == (["text"], ["text", "name"], [])
    assert nearkin.fit(frame, target="topic", plain=True).schema.feature_names == ["age"]
    with pytest.raises(ValueError, match="another role"):
        free(free_text="topic")


@pytest.mark.filterwarnings("ignore::nearkin.IgnoredColumnWarning")
def test_short_titles_are_compared_by_their_words_if_nothing_else_is_left(frame):
    titles = [f"{topic.title()} {at}X" for at, topic in enumerate(frame["topic"])]
    short = pd.DataFrame({"id": range(90), "title": titles, "topic": frame["topic"]})
    train, test = short[:60], short[60:]
    assert nearkin.evaluate(train, test=test).to_dict()["accuracy"] == 1
    model = nearkin.AutoClassifier().fit(train[["id", "title"]], train["topic"])
    assert (model.score(test, test["topic"]), list(model.ignored_columns_)) == (1, ["id"])
    assert "free_text= compares it by its words" in repr(
        nearkin.evaluate(short.assign(age=frame["age"]), target="topic")
    )


def test_explain_shows_whole_sentences(frame, tmp_path):
    frame = frame[["text", "topic"]].assign(text=frame["text"] + " as I wrote to you last week")
    nearkin.fit(frame).save(path := tmp_path / "model")
    shown = CliRunner().invoke(app, ["explain", str(path), "--values", "my parcel is late"]).stdout
    assert sum(text in shown for text in frame["text"]) > 0


def test_removal_erases_the_text(frame, tmp_path):
    frame = frame[["text", "topic"]].copy()
    frame.loc[0, "text"] = "My Xylophone card is broken."
    model = nearkin.fit(frame, target="topic").update(frame[:1], remove=True)
    model.save(tmp_path / "model")
    assert b"ylophone" not in (tmp_path / "model").read_bytes()
    assert model.update(frame[:1], retune=True).n_train == 90


def test_the_report_shows_the_neighbours_text(frame, tmp_path):
    test = pd.DataFrame({"text": ["my parcel is <b>late</b> again today"], "topic": ["card"]})
    nearkin.evaluate(frame[["text", "topic"]], target="topic", test=test, report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "my parcel is &lt;b&gt;late&lt;/b&gt; again today" in page
    assert any(text in page for text in frame["text"])


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_a_column_of_lists_in_a_file(tmp_path, suffix):
    vectors, classes = embeddings(120)
    cells = [None, *vectors[1:].tolist()]
    table, path = pl.DataFrame({"kind": classes, "v": cells}), tmp_path / f"rows.{suffix}"
    if suffix == "csv":
        pd.DataFrame({"kind": classes, "v": cells}).to_csv(path, index=False)
    else:
        table.write_parquet(path) if suffix == "parquet" else table.write_ndjson(path)
    model = nearkin.fit(path, target="kind")
    model.save(tmp_path / "model")
    found = nearkin.Model.load(tmp_path / "model").predict(path)
    assert found.equals(nearkin.fit(pd.DataFrame({"kind": classes, "v": cells}), target="kind").predict(path))
    assert model.explain({"v": cells[1]})[0].values[0, 0] == cells[1]
    assert model.update(table[1:3], remove=True).n_train == 118
    wrong = table.with_columns(kind=(pl.col("kind") + 1) % 3)[:5]
    nearkin.evaluate(wrong, model=model, report=tmp_path / "page.html")
    assert f"[{vectors[1, 0]:.3g}, " in (tmp_path / "page.html").read_text("utf-8")
    assert nearkin.evaluate(table[1:], target="kind", plain=True).to_dict()["accuracy"] > 0.8
    with pytest.raises(nearkin.DataError, match=r"row 1: column 'v' holds '2 numbers', where .* have 80"):
        model.predict({"v": [1.0, 2.0]})


def test_evaluate_names_the_option_where_pixels_do_poorly(tmp_path):
    for at, pixels in enumerate(np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)):
        (tmp_path / "ab"[at % 2]).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "ab"[at % 2] / f"{at}.png")
    assert "embed='facebook/dinov2-small'" in repr(nearkin.evaluate(tmp_path, plain=True))


def test_a_model_of_text_alone_takes_a_list_of_strings(frame):
    model, new = nearkin.fit(frame[["text", "topic"]]), tickets(5, seed=1)[["text"]]
    assert model.predict(list(new["text"]))["prediction"].to_list() == list(model.predict(new)["prediction"])


def test_a_typed_text_keeps_what_follows_a_comma(frame, tmp_path):
    nearkin.fit(frame[["text", "topic"]]).save(path := tmp_path / "model")
    shown = CliRunner().invoke(app, ["explain", str(path), "--values", "Hello, my parcel is late"]).stdout
    assert "Hello, my parcel is late" in shown
