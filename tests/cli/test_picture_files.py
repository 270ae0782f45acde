"""Bit depth and orientation, from files and from Python."""

import io
import json
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import nearkin

DIGITS, LABELS = (part[:90] for part in (load_digits().images, load_digits().target))
BYTES = (DIGITS * 15.9).astype(np.uint8)
NOISE = np.random.default_rng(0).integers(256, size=(20, 8, 8), dtype=np.uint8)


@pytest.fixture(autouse=True)
def _in_a_folder(files):
    """`files` changes the working folder."""


def deep(images, bits):
    return np.rint(images * ((2**bits - 1) / 255)).astype(np.uint16)


def save(folder, images, labels, suffix="png", **options):
    Path(folder).mkdir()
    for number, (image, label) in enumerate(zip(images, labels, strict=False)):
        Image.fromarray(image).save(f"{folder}/{label}_{number:03}.{suffix}", **options)


def deep_png(values, **chunks):
    """Pillow writes no 16-bit colour."""
    height, width, channels = values.shape
    parts = {
        "IHDR": struct.pack(">2I5B", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0),
        **chunks,
        "IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        "IEND": b"",
    }
    named = (name.encode() + body for name, body in parts.items())
    framed = (struct.pack(">I", len(it) - 4) + it + struct.pack(">I", zlib.crc32(it)) for it in named)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def colour_tiff(values, order, packed):
    height, width, _ = values.shape
    body = values.astype(f"{order}u2").tobytes()
    body = zlib.compress(body) if packed else body
    tags = {
        256: width,
        257: height,
        258: 16,
        259: 8 if packed else 1,
        262: 2,
        273: 110,
        277: 3,
        279: len(body),
    }
    entries = b"".join(struct.pack(f"{order}2HI2H", tag, 3, 1, value, 0) for tag, value in tags.items())
    opening = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    return opening + entries + bytes(4) + body


@pytest.mark.parametrize(("bits", "suffix"), [(8, "png"), (10, "tif"), (12, "png"), (16, "tif")])
def test_few_bits_in_a_deep_file_score_as_bytes_do(ok, bits, suffix):
    save("bytes", BYTES, LABELS)
    save("deep", deep(BYTES, bits), LABELS, suffix)
    for options in ([], ["--plain"]):
        usual, found = (json.loads(ok("evaluate", it, "--json", *options)) for it in ("bytes", "deep"))
        assert found["accuracy"] == usual["accuracy"] > 0.8


@pytest.mark.parametrize("options", [[], ["--plain", "-k", 1]])
def test_a_dark_picture_stays_dark_at_predict_and_update(ok, options):
    bright, dark = deep(NOISE // 2 + 127, 12), deep(NOISE // 20, 12)
    save("train", [*bright, *dark], ["bright"] * 20 + ["dark"] * 20)
    save("new", dark[:1] + 1, ["dark"])
    save("bytes", NOISE[:1] // 2 + 127, ["bright"])
    ok("fit", "train", "-o", "m", *options)
    answers = pl.read_csv(io.StringIO(ok("predict", "m", "new/dark_000.png", "bytes/bright_000.png")))
    assert answers["prediction"].to_list() == ["dark", "bright"]
    ok("update", "m", "new", "--add")
    model = nearkin.load("m")
    held = model._fit_X if options else model.images_
    np.testing.assert_allclose(held[40], held[20], atol=1)


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_a_model_of_bytes_takes_deep_pictures(bits):
    save("bytes", NOISE, LABELS)
    save("deep", deep(NOISE, bits), LABELS)
    train = nearkin.read("bytes")
    np.testing.assert_array_equal(nearkin.read("deep", schema=train.schema).X, train.X)
    model = nearkin.ImageClassifier().fit(NOISE, LABELS[:20])
    np.testing.assert_array_equal(model.prepare(deep(NOISE, bits)), NOISE)


def test_a_schema_with_no_white_level_takes_the_high_byte():
    save("deep", deep(NOISE, 12), LABELS)
    data = nearkin.read("deep")
    found = nearkin.read("deep", schema=replace(data.schema, white_level=None)).X
    np.testing.assert_array_equal(found, (data.X >> 8).astype(np.uint8), strict=True)


def test_deep_images_in_python_and_their_files_get_one_answer(ok):
    images = list(map(Image.fromarray, [*deep(BYTES[:50], 12), *BYTES[50:60]]))
    model = nearkin.ImageClassifier().fit(images, LABELS[:60])
    assert np.abs(model.images_.astype(int) - BYTES[:60]).max() <= 1
    expected = model.predict(deep(BYTES[60:], 12))
    assert (expected == LABELS[60:]).mean() > 0.8
    np.testing.assert_array_equal(model.predict(BYTES[60:]), expected)
    nearkin.save(model, "m")
    save("new", deep(BYTES[60:], 12), "x" * 30)
    assert pl.read_csv(io.StringIO(ok("predict", "m", "new")))["prediction"].to_list() == expected.tolist()


def test_colours_and_opacity_keep_their_low_bytes():
    colours = np.random.default_rng(0).integers(1024, size=(5, 7, 3))
    opaque = np.full((5, 7, 1), 65535)
    tiffs = [colour_tiff(colours, order, packed) for order in "<>" for packed in (False, True)]
    for content in [deep_png(colours), deep_png(np.dstack([colours, opaque])), *tiffs]:
        Path("picture").write_bytes(content)
        np.testing.assert_array_equal(nearkin.read("picture").X[0], colours)
    grey, opaque[0, 0] = colours[..., :1], 0
    Path("picture").write_bytes(deep_png(np.dstack([grey, opaque])))
    np.testing.assert_array_equal(nearkin.read("picture").X[0], np.where(opaque, grey, 1023)[..., 0])


def test_a_pillow_image_keeps_its_deep_colours():
    colours = np.random.default_rng(0).integers(1024, size=(4, 8, 8, 3), dtype=np.uint16)
    opened = [Image.open(io.BytesIO(deep_png(image))) for image in colours]
    model = nearkin.ImageClassifier().fit(opened, list("abab"))
    assert np.abs(model.images_ - colours / 4).max() < 2
    np.testing.assert_array_equal(model.prepare(opened), model.images_)


def test_a_declared_depth_comes_before_the_guess():
    dark = deep(NOISE[0], 10)
    Path("a.png").write_bytes(deep_png(dark[..., None], sBIT=b"\x0c"))
    Image.fromarray(dark).save("a.tif", tiffinfo={281: 4095})
    Image.fromarray(dark).save("b.tif")
    levels = [nearkin.read(name).schema.white_level for name in ("a.png", "a.tif", "b.tif")]
    assert levels == [65535, 4095, 1023]


@pytest.mark.parametrize("orientation", [3, 6, 8])
@pytest.mark.parametrize(("suffix", "bits"), [("png", 8), ("png", 12), ("tif", 8), ("tif", 12), ("webp", 8)])
def test_pictures_are_turned_upright(suffix, bits, orientation):
    upright = np.random.default_rng(0).integers(256, size=(40, 20), dtype=np.uint8)
    upright = upright if bits == 8 else deep(upright, bits)
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = np.rot90(upright, {3: 2, 6: 1, 8: 3}[orientation])
    save("turned", [stored] * 2, "ab", suffix, exif=exif, lossless=True)
    np.testing.assert_array_equal(nearkin.read("turned").X, [upright] * 2)
    model = nearkin.ImageClassifier().fit([upright, upright[::-1]], ["a", "b"])
    with Image.open(f"turned/a_000.{suffix}") as image:
        np.testing.assert_array_equal(model.prepare([image])[0], model.images_[0])
