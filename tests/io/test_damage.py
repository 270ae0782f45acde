import contextlib
import sys
import venv
from functools import partial

import numpy as np
import pytest
from PIL import Image

import nearkin
from nearkin.persistence.codec import ValueDecoder, ValueEncoder
from nearkin.persistence.container import read_container, write_container
from tests.io import forging, fuzzing
from tests.io.archives import (
    binary_workbook_parts,
    open_document_parts,
    open_document_row,
    workbook_parts,
    written,
    zipped,
)
from tests.io.saved_models import make

SAMPLES = fuzzing.samples()
TRIED_APART = ("book.xls", "book.xlsb", "book.ods")  # each seed starts a process
# The oldest file of each model, so that migrations meet forged files too.
MODELS = {path.stem: path for path in sorted(make.HERE.glob("format-*/*.nearkin"), reverse=True)}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    seeds = range(4 if name in (*TRIED_APART, "merged.ods") else 12)
    assert fuzzing.outcomes(tmp_path, name, SAMPLES[name], seeds)["refused"]


@pytest.mark.parametrize("name", sorted(MODELS.keys() & make.recipes()))
def test_a_forged_model_answers_or_is_clearly_refused(tmp_path, name):
    use = partial(forging.use_estimator, make.recipes()[name][1])
    assert forging.outcomes(tmp_path, MODELS[name], range(20), use)["refused"]


@pytest.mark.parametrize("name", ["fit-groups", "fit-plain"])
def test_a_forged_account_of_the_training_data_works_or_is_clearly_refused(tmp_path, name):
    source, use = forging.saved(tmp_path, name)
    assert forging.outcomes(tmp_path, source, range(20), use).keys() >= {"refused", "loaded"}


@pytest.mark.parametrize(
    "pointers", [[0, 10**8, 0, 0], [0, 10**8, 2, -1], [0, 2**31 - 1, 5 - 2**31, -5, 3]], ids=str
)
def test_sparse_pointers_that_scipy_accepts_are_refused(load, pointers):
    parts = {"data": np.ones(3), "indices": np.arange(3, dtype=np.int32), "indptr": np.int32(pointers)}
    shape = len(pointers) - 1, 1200
    with pytest.raises(nearkin.DataError, match="pointers do not rise"):
        load(written(np.savez, format="csr", shape=shape, **parts), needs_target=False)
    node = (encoder := ValueEncoder()).encode([*parts.values(), shape], "rows")
    with pytest.raises(ValueError, match="pointers do not rise"):
        ValueDecoder(encoder.tensors).decode({"csr_array": node})


def test_sparse_rows_cannot_claim_more_columns_than_their_model(tmp_path):
    version, structure, tensors = read_container(MODELS["classifier-sparse"])
    rows = structure["estimator"]["object"]["fields"]["_index"]["index"]["rows"]
    rows["csr_matrix"][3]["tuple"][1] = 10**12
    write_container(path := tmp_path / "model", structure, tensors, version)
    with pytest.raises(nearkin.DataError, match="numbers of columns"):
        nearkin.load(path)


@pytest.mark.parametrize("position", [-1, 625, 10**9])
def test_a_random_state_cannot_point_beyond_its_key(position):
    node = (encoder := ValueEncoder()).encode(np.random.RandomState(0), "random_state")
    node["random state"]["tuple"][2] = position
    with pytest.raises(ValueError, match="random state is invalid"):
        ValueDecoder(encoder.tensors).decode(node)


ZIP = zipped({"a/1.png": SAMPLES["picture.png"]})
UNREADABLE = {
    "its text is damaged": written(np.save, np.array([[97, 0x110000]], np.uint32).view("U1")),
    "index points outside": ZIP[:40] + ZIP[43:],
    "has no sheets": zipped(workbook_parts()),
    "no value means white": written(Image.fromarray(np.eye(8, dtype=np.float32) / 2).save, "TIFF"),
    "signed or 32-bit": written(Image.fromarray(np.eye(8, dtype=np.int32) * 200).save, "TIFF"),
}


@pytest.mark.parametrize("message", UNREADABLE)
def test_the_cause_is_named(load, message):
    with pytest.raises(nearkin.DataError, match=message):
        load(UNREADABLE[message])


@pytest.mark.parametrize("name", TRIED_APART)
def test_each_kind_of_spreadsheet_is_read(load, name):
    data = load(zipped(SAMPLES[name]) if isinstance(SAMPLES[name], dict) else SAMPLES[name])
    assert [[*row, label] for row, label in zip(data.X.rows(), data.y, strict=True)] == [
        *fuzzing.ROWS.values()
    ]


def with_far_row(cells):
    parts = workbook_parts(data={1: {"A": 1}})
    sheet = parts["xl/worksheets/data.xml"].replace(
        "</sheetData>", f'<row r="90000">{cells}</row></sheetData>'
    )
    return {**parts, "xl/worksheets/data.xml": sheet}


BOMBS = {
    "repeats": open_document_parts(open_document_row(1.5, rows=90_000, columns=1000)),
    "long texts": open_document_parts(open_document_row("abc" * 10_000, rows=1000, columns=100)),
    "far corners": workbook_parts(data={1: {"ZZ": 1}, 90_000: {"A": 2}}),
    "no places": with_far_row('<c rx="1"><v>1</v></c>' * 700),
    "no places, in a namespace": with_far_row("<a-b:c><v>1</v></a-b:c>" * 700),
    "a second place": with_far_row('<c r="A2"r="ZZ90000"><v>1</v></c>'),
    "far corners, binary": binary_workbook_parts({0: [1.5] * 100, 900_000: [2.5]}),
    "claimed texts": {**SAMPLES["book.xlsx"], "xl/sharedStrings.xml": '<sst uniqueCount="9000000000"/>'},
}


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the trial really takes the memory")
@pytest.mark.parametrize("name", BOMBS)
def test_a_small_spreadsheet_cannot_take_much_memory(save, name):
    with pytest.raises(nearkin.DataError, match=r"limit of 51\d MiB"):
        nearkin.read(save(zipped(BOMBS[name]), "book.xlsx"))


def test_formatted_cells_far_from_a_table_are_no_obstacle(load):
    parts, far = dict(SAMPLES["book.xlsx"]), '<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'
    parts["xl/worksheets/data.xml"] = parts["xl/worksheets/data.xml"].replace("</sheetData>", far)
    assert len(load(zipped(parts))) == 5


def test_the_empty_rows_that_fill_an_open_document_are_no_obstacle(load):
    rows = (
        open_document_row(1.5, "a")
        + open_document_row(2.5, "b")
        + open_document_row(None, rows=1_048_000, columns=1024)
    )
    assert len(load(zipped(open_document_parts(rows)))) == 2


def test_the_trial_finds_libraries_where_the_caller_does(load, monkeypatch, tmp_path):
    venv.create(tmp_path / "bare", symlinks=sys.platform != "win32")
    python = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bare" / python))
    assert len(load(SAMPLES["book.xls"])) == 5


@pytest.mark.parametrize(("name", "value"), [("executable", ""), ("frozen", True), ("path", [])])
def test_a_trial_that_cannot_start_does_not_blame_the_file(load, monkeypatch, tmp_path, name, value):
    assert len(load(SAMPLES["book.xls"])) == 5
    (tmp_path / "fastexcel.py").write_text("raise ImportError")
    monkeypatch.setattr(sys, name, value, raising=False)
    monkeypatch.setattr(sys, "path", [str(tmp_path)] * (name == "path") + sys.path)
    with pytest.raises(nearkin.DataError, match="could not be started"):
        load(SAMPLES["book.xls"])


def test_a_panic_of_the_spreadsheet_library_is_an_error_and_prints_nothing(load, capfd):
    parts = SAMPLES["book.xlsb"]
    with pytest.raises(nearkin.DataError, match="is damaged"):
        load(zipped({**parts, "xl/workbook.bin": parts["xl/workbook.bin"].replace(b"d\0", b"x\0")}))
    assert capfd.readouterr().err == ""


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
        ("classifier", "_voters.class_weights.0", np.negative, "class weights are invalid"),
        ("classifier", "_scaling.spread", lambda spread: spread[:2], "scaling does not fit"),
        ("classifier", "_scaling", lambda _: 1, "makes no model"),
        ("classifier", "classes_", lambda _: np.empty((10**12, 0), np.uint8), "shorter than its header"),
        ("classifier", "_scaling", lambda _: {"range": [0, 10**12, 1]}, "longer than its arrays"),
        ("classifier", "weights", lambda _: 1, "'weights' parameter"),
        ("regressor", "n_features_in_", lambda _: 2, "numbers of columns"),
        ("auto-regressor", "_table.names", lambda names: names[1:], "do not fit their names"),
        ("radius-regressor", "_unscaled", lambda rows: rows[:9], "numbers of rows"),
        ("kernel-density", "_masses", lambda sample_weights: sample_weights[:9], "numbers of rows"),
        ("images", "_index.settings.tone", lambda _: 1.5, "out of range"),
        ("images", "_intake.shape", lambda _: {"tuple": [9, 9, 10**6]}, "shapes differ"),
    ],
)
def test_parts_that_do_not_fit_never_reach_a_kernel(tmp_path, name, place, change, message):
    version, structure, tensors = read_container(MODELS[name])
    node = structure["estimator"]
    for step in place.split("."):
        parent, key = (node, int(step)) if step.isdecimal() else (node["object"]["fields"], step)
        node = parent[key]
    if isinstance(node, dict) and "array" in node:
        parent, key = tensors, node["array"]["tensor"]
    parent[key] = change(parent[key])
    write_container(path := tmp_path / "model", structure, tensors, version)
    with pytest.raises(nearkin.DataError, match=message):
        nearkin.load(path)


@pytest.mark.parametrize(
    "name", ["classifier", "radius-regressor", "kernel-density", "auto-regressor", "prototypes"]
)
def test_a_model_without_one_of_its_fields_is_refused_or_answers_alike(tmp_path, name):
    version, structure, tensors = read_container(MODELS[name])
    stored, form = structure["estimator"]["object"], make.recipes()[name][1]
    fields, expected = stored["fields"], make.answers(nearkin.load(MODELS[name]), form)
    for field in fields.keys() - {"feature_names_in_"}:  # a model need have no names
        stored["fields"] = {key: value for key, value in fields.items() if key != field}
        write_container(path := tmp_path / "model", structure, tensors, version)
        with contextlib.suppress(nearkin.DataError):
            assert make.answers(nearkin.load(path), form) == expected
