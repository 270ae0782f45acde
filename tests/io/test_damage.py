import struct

import numpy as np
import pytest
from PIL import Image

import nearkin
from nearkin.io.model_files.container import read_container, write_container
from tests.io import forging, fuzzing
from tests.io.archives import workbook_parts, written, zipped
from tests.io.saved_models import make

SAMPLES = fuzzing.samples()
MODELS = make.HERE / "format-1"


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    assert fuzzing.outcomes(tmp_path, name, SAMPLES[name], range(30))["refused"]


@pytest.mark.parametrize("name", ["classifier-sparse", "regressor", "auto-classifier", "kernel-density"])
def test_a_forged_model_is_loaded_or_refused(tmp_path, name):
    assert forging.outcomes(tmp_path, MODELS / f"{name}.nearkin", range(30))["refused"]


ZIP = zipped({"a/1.png": SAMPLES["picture.png"]})
UNREADABLE = {
    "its text is damaged": written(np.save, np.array([[97, 0x110000]], np.uint32).view("U1")),
    "index points outside": ZIP[:40] + ZIP[43:],
    "claims more texts": zipped({"xl/sharedStrings.xml": '<sst uniqueCount="9000000000"/>'}),
    "spans 900,000 rows x 702": zipped({"xl/worksheets/1.xml": '<c r="zz1"/><c r="B900000"/>'}),
    "spans 900,000 rows x 500": zipped(
        {"xl/worksheets/1.bin": b"\x94\x01\x10" + struct.pack("<4I", 0, 899_999, 0, 499)}
    ),
    "has no sheets": zipped(workbook_parts()),
    "no value means white": written(Image.fromarray(np.eye(8, dtype=np.float32) / 2).save, "TIFF"),
    "signed or 32-bit": written(Image.fromarray(np.eye(8, dtype=np.int32) * 200).save, "TIFF"),
}


@pytest.mark.parametrize("message", UNREADABLE)
def test_the_cause_is_named(load, message):
    with pytest.raises(nearkin.DataError, match=message):
        load(UNREADABLE[message])


@pytest.mark.parametrize(
    ("name", "place", "change", "message"),
    [
        ("auto-classifier", "_space.curves", lambda curves: curves[:9], "curves do not fit"),
        ("auto-classifier", "_space.features.0.knots", lambda knots: knots * np.nan, "knots do not rise"),
        ("auto-classifier", "_space.features.0.fill", lambda _: {"float": "nan"}, "knots do not rise"),
        ("auto-classifier", "_table.columns.0", lambda column: column[:9], "numbers of rows"),
        ("classifier", "classes_", lambda classes: classes[:1], "numbers of classes"),
        ("classifier", "classes_", lambda classes: classes | 128, "unknown characters"),
        ("classifier", "_voters.targets", lambda targets: targets[:, :9], "numbers of rows"),
        ("classifier", "_voters.class_weights.0", np.negative, "no weights"),
        ("transformer", "n_samples_fit_", lambda _: 2, "numbers of rows"),
        ("kernel-density", "_masses", lambda masses: masses[:9], "numbers of rows"),
        ("images", "_index.settings.tone", lambda _: 1.5, "out of range"),
        ("images", "_intake.shape", lambda _: {"tuple": [9, 9, 10**6]}, "shapes differ"),
    ],
)
def test_parts_that_do_not_fit_never_reach_a_kernel(tmp_path, name, place, change, message):
    structure, tensors = read_container(MODELS / f"{name}.nearkin")
    node = structure["estimator"]
    for step in place.split("."):
        parent, key = (node, int(step)) if step.isdecimal() else (node["object"]["fields"], step)
        node = parent[key]
    if isinstance(node, dict) and "array" in node:
        parent, key = tensors, node["array"]["tensor"]
    parent[key] = change(parent[key])
    write_container(path := tmp_path / "model", structure, tensors)
    with pytest.raises(nearkin.DataError, match=message):
        nearkin.load(path)
