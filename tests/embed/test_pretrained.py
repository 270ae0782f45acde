"""Texts and photographs through real pretrained models."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from typer.testing import CliRunner

import nearkin
from nearkin import AutoClassifier
from nearkin.cli.app import app
from nearkin.tables.blocks import pretrained
from tests.texts import tickets

transformers = pytest.importorskip("transformers")
pytest.importorskip("torch")

MINILM, DINO = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"


@pytest.fixture
def embedded(monkeypatch):
    """The items that go through a network."""
    items, run = [], pretrained._Network.run
    monkeypatch.setattr(pretrained._Network, "run", lambda self, some: items.extend(some) or run(self, some))
    return items


def shape(kind, seed):
    left, top, size = np.random.default_rng(seed).integers([2, 2, 20], [18, 10, 28]).tolist()
    image = Image.new("RGB", (48, 40), "white")
    getattr(ImageDraw.Draw(image), kind)([left, top, left + size, top + size], fill=(seed * 9 % 200, 90, 40))
    return image


def test_a_model_knows_words_that_training_lacks(tmp_path):
    frame = tickets(60)
    model = AutoClassifier(embed=MINILM).fit(frame[["text"]], frame["topic"])
    new = pd.DataFrame({"text": ["shipment never delivered", "I want a reimbursement", "Visa debit"]})
    assert model.predict(new).tolist() == ["delivery", "refund", "card"]
    nearkin.save(model, path := tmp_path / "model")
    name, revision = pretrained.find_model(MINILM)
    assert len(revision) == 40
    assert f'"{revision}"'.encode() in path.read_bytes()
    assert path.stat().st_size < 500_000
    np.testing.assert_array_equal(nearkin.load(path).predict_proba(new), model.predict_proba(new))
    assert model.partial_fit(new, ["delivery", "refund", "card"]).remove([0]).retune().embed == name


def test_a_text_is_the_mean_of_its_tokens_whatever_its_batch():
    texts = ["a short one", "a rather longer sentence that makes the others padded"]
    tokens = transformers.AutoTokenizer.from_pretrained(MINILM)(texts[0], return_tensors="pt")
    mean = transformers.AutoModel.from_pretrained(MINILM)(**tokens).last_hidden_state[0].mean(0).detach()
    np.testing.assert_allclose(pretrained.find_model(MINILM).embed(texts)[0], mean / mean.norm(), atol=1e-5)


def test_evaluate_embeds_each_text_once(embedded):
    frame = tickets(45, seed=7)
    result = nearkin.evaluate(pd.concat([frame, frame[:5]]), target="topic", embed=MINILM).to_dict()
    assert (result["split"]["method"] != "test file", result["settings"]["embed"]) == (True, MINILM)
    assert sorted(embedded) == sorted(set(frame["text"]))


def test_photographs_from_folders(tmp_path, embedded):
    for seed in range(20):
        kind = ("ellipse", "rectangle")[seed % 2]
        (folder := tmp_path / ("train" if seed < 16 else "test") / kind).mkdir(parents=True, exist_ok=True)
        shape(kind, seed).save(folder / f"{seed}.png")
    train, test, path = (str(tmp_path / name) for name in ("train", "test", "model"))
    evaluation = nearkin.evaluate(train, test=test, embed=DINO, report=tmp_path / "page.html")
    assert evaluation.to_dict()["accuracy"] == 1
    nearkin.fit(train, embed=DINO).save(path)
    model = nearkin.Model.load(path)
    assert model.update(test).n_train == 20
    assert model.update(f"{train}/ellipse/0.png", remove=True).n_train == 19
    assert len(embedded) == 20
    assert "ellipse/" in CliRunner().invoke(app, ["explain", path, f"{test}/ellipse/16.png"]).stdout
    lines = map(json.loads, CliRunner().invoke(app, ["predict", path, test, "--json"]).stdout.splitlines())
    assert [line["prediction"] for line in lines] == ["ellipse"] * 2 + ["rectangle"] * 2


def test_pictures_of_any_form_give_the_same_point():
    pictures = [shape("ellipse", 0), shape("rectangle", 1)]
    model = AutoClassifier(1, embed=DINO).fit(pictures, ["round", "square"])
    pretrained._network(*pretrained.find_model(DINO)).remembered.clear()
    distances, rows = model.kneighbors(np.array(pictures[1:]) / 255, 1)  # in another batch
    assert (distances.item(), rows.item()) == (0, 1)
    with pytest.raises(ValueError, match=r"Image 0 .* is no picture"):
        model.predict([[1.0, 2.0]])


def test_a_folder_is_a_model_for_as_long_as_its_weights_stay(tmp_path):
    folder, frame = tmp_path / "encoder", tickets(30)
    transformers.AutoTokenizer.from_pretrained(MINILM).save_pretrained(folder)
    config = transformers.BertConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    transformers.BertModel(config).save_pretrained(folder)
    nearkin.save(AutoClassifier(embed=str(folder)).fit(frame[["text"]], frame["topic"]), tmp_path / "model")
    transformers.BertModel(config).save_pretrained(folder)
    for cause in ("its weights have changed", "Cannot load the model"):
        pretrained._network.cache_clear()
        with pytest.raises(ValueError, match=cause):
            nearkin.load(tmp_path / "model").predict(tickets(3, seed=1)[["text"]])
        shutil.rmtree(folder, ignore_errors=True)


def test_a_model_that_does_not_suit_is_refused(tmp_path):
    frame = tickets(30)
    for model, columns, message in [
        (str(tmp_path / "absent"), ["text"], "Cannot load the model .*absent"),
        (str(tmp_path), ["text"], "Cannot load the model"),
        (MINILM, ["age"], "no column holds free text"),
        (DINO, ["text"], "embeds pictures"),
    ]:
        with pytest.raises(ValueError, match=message):
            AutoClassifier(embed=model).fit(frame[columns], frame["topic"])
