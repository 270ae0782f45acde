import ast
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin
from nearkin.persistence import load_predictor, save_predictor

PLAIN = {"target": "status", "plain": True, "ignore": ["branch", "day", "age", "home"]}


def indexed(loans):
    return pd.DataFrame(loans.to_dict(as_series=False)).set_index("loan")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pandas_keeps_its_index_which_may_be_the_id(loans):
    frame = indexed(loans).sample(frac=1, random_state=0)
    frame.loc[frame.index[3], "status"] = None
    predictions = nearkin.evaluate(frame, **PLAIN).predictions
    assert predictions["true"].to_dict() == frame["status"].dropna().to_dict()
    model = nearkin.fit(frame, id="loan", k=1, **PLAIN)
    rows = frame[10:14]
    pd.testing.assert_frame_equal(model.predict(rows)[rows.columns], rows)
    model.update(rows[:2].assign(income=[1.0, 2.0])).update(frame[:2][[]], remove=True)
    assert model.n_train == 117
    why = model.explain(rows.assign(income=[1.0, 2.0, *rows["income"][2:]])).to_frame()
    assert why["query"].tolist() == why["row"].tolist() == rows.index.tolist()


def test_an_integer_names_the_pandas_column_with_that_label(loans):
    frame = pd.DataFrame(loans.select("income", "loan", "rate", "status").rows())
    model = nearkin.fit(frame, target=3, id=1, plain=True)
    assert (model.classes.tolist(), model.named_ids) == (["late", "paid"], ["1"])
    assert list(model.predict(frame).columns[:5]) == [0, 1, 2, 3, "prediction"]


def test_pandas_frames_need_no_pyarrow(loans):
    loans.write_csv("loans.csv")
    script = """if True:
        import sys
        sys.modules["pyarrow"] = None
        import nearkin, pandas as pd
        frame = pd.read_csv("loans.csv", parse_dates=["day"], index_col="loan").astype({"home": "category"})
        assert len(nearkin.fit(frame, "status").predict(frame)) == 120
        assert len(nearkin.evaluate(frame, "rate", holdout=0.5).predictions) == 60
    """
    outcome = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert outcome.returncode == 0, outcome.stderr


def test_options_may_be_python_values(loans):
    natural = nearkin.fit(loans, class_weight={"late": 5}, threshold={"late": 0.2}, id=["loan"], **PLAIN)
    written = nearkin.fit(loans, class_weight="late=5", threshold="late=0.2", id="loan", **PLAIN)
    assert natural.summary() == written.summary()
    assert natural.estimator.get_params()["class_weight"] == {"late": 5}
    numbers = loans.select("income", pl.col("insured").cast(pl.UInt8), "rate")
    assert natural.estimator.predict(numbers).tolist() == natural.predict(loans)["prediction"].to_list()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_failed_update_changes_nothing(loans):
    model = nearkin.fit(loans, **PLAIN)
    model.save("before")
    with pytest.raises(ValueError, match=r"only guessed to be an id.*id='loan'.*add=True"):
        model.update(loans[:3].with_columns(pl.col("income") + 1))
    with pytest.raises(ValueError, match="Cannot remove all"):
        model.update(loans, remove=True)
    model.estimator.remove(0)
    model.save("after")
    assert Path("before").read_bytes() == Path("after").read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "--task x"}, "target='--task x' is not a column"),
        ({"k": 0}, "k= is a whole number"),
        ({"k": 500}, "Lower it with k="),
        ({"scale": "big"}, "scale= is none"),
        ({"metric": "far"}, "far"),
        ({"device": "abacus"}, "abacus"),
        ({"holdout": 20}, "holdout= is a share"),
        ({"folds": 3, "holdout": 0.5}, "holdout= and folds= each"),
        ({"threshold": 0}, "threshold= is a probability"),
        ({"class_weight": {"lost": 2}}, "class_weight=: 'lost' is no class"),
        ({"fold": 3}, "Did you mean folds="),
    ],
)
def test_errors_name_keywords(loans, options, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        nearkin.evaluate(loans, **PLAIN | options)


def test_no_message_outside_the_commands_spells_out_a_flag():
    package, found = Path(nearkin.__file__).parent, []
    for file in [*package.glob("io/**/*.py"), *package.glob("workflows/**/*.py")]:
        nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
        docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
        texts = [str(it.value) for it in nodes if isinstance(it, ast.Constant) and it not in docstrings]
        found += [text for text in texts if re.search(r"(?<![\w-])--(?!values|no-$)[a-z]", text)]
    assert not found


def test_notices_are_warnings_or_data(loans):
    model = nearkin.fit(loans, **PLAIN)
    assert any("'loan'" in note and "keep=" in note for note in model.notes)
    with pytest.warns(nearkin.ChangedInputWarning):
        assert model.predict({"income": 5e6, "insured": True, "rate": 5})["far"].to_list() == [True]
    assert "duplicate" in nearkin.evaluate(loans, model=model).notices[0]


def test_displays_keep_users_text_as_text(loans):
    name = "<b>\x1b[2J"
    loans = loans.rename({"status": name})
    for result in (run(loans, **PLAIN | {"target": name}) for run in (nearkin.fit, nearkin.evaluate)):
        assert "<b>\\x1b[2J" in repr(result)
        assert "&lt;b&gt;\\x1b[2J" in result._repr_html_()
        assert "<b>" not in result._repr_html_()


def test_no_output_replaces_data(loans):
    loans.write_csv("loans.html")
    before = Path("loans.html").read_bytes()
    with pytest.raises(ValueError, match="is an input"):
        nearkin.evaluate("loans.html", **PLAIN).to_html("loans.html")
    with pytest.raises(ValueError, match="no model file"):
        nearkin.fit(loans, **PLAIN).save("loans.html")
    assert Path("loans.html").read_bytes() == before


def test_a_pandas_frame_is_typed_as_its_parquet_file(loans):
    pytest.importorskip("pyarrow")
    frame = indexed(loans).astype({"home": "category", "age": "Int64"})
    frame["at"] = pd.to_datetime(frame["day"]).dt.tz_localize("Europe/Oslo")
    frame["wait"] = pd.to_timedelta(np.arange(120) % 7, "h")
    frame.to_parquet("loans.parquet")
    models = [nearkin.fit(data, "status") for data in (frame, "loans.parquet")]
    assert models[0].schema == models[1].schema
    np.testing.assert_array_equal(*(model.predictor.index.rows for model in models))


@pytest.mark.parametrize(
    ("name", "value"), [("weights", 1), ("tie_break", "x"), ("threshold", "x"), ("n_jobs", [])]
)
def test_a_forged_parameter_is_refused(loans, name, value):
    model = nearkin.fit(loans, **PLAIN)
    model.predictor = model.predictor.with_params(model.predictor.params._replace(**{name: value}))
    model.far_limit = 1.0
    model.save("model")
    with pytest.raises(nearkin.DataError, match="makes no model"):
        nearkin.Model.load("model")


def test_forged_ids_are_refused(loans):
    model = nearkin.fit(loans, **PLAIN)
    model.ids = {"loan": np.arange(120)}
    model.save("model")
    with pytest.raises(nearkin.DataError, match="ids are not text"):
        nearkin.Model.load("model")


@pytest.mark.parametrize("change", [{"sentinel": ""}, {"spellings": "x"}, {"kind": "text", "sentinel": 1.5}])
def test_a_forged_column_format_is_refused(loans, change):
    nearkin.fit(loans, **PLAIN).save("model")
    predictor, origin = load_predictor("model")
    origin["schema"]["columns"][0] |= change
    save_predictor(predictor, origin, "model")
    with pytest.raises(nearkin.DataError, match="format is unknown"):
        nearkin.Model.load("model")


@pytest.mark.parametrize("part", ["names", "unscaled"])
def test_a_forged_encoder_is_refused(loans, part):
    predictor = nearkin.fit(loans, **PLAIN).predictor
    if part == "names":
        predictor.encoder.columns.names[0] = 1.5
    else:
        predictor = replace(predictor, encoder=replace(predictor.encoder, unscaled=2))
    save_predictor(predictor, None, "model")
    with pytest.raises(nearkin.DataError, match=r"not text|no scaling"):
        nearkin.Model.load("model")


def test_the_commands_import_neither_scikit_learn_nor_pandas(loans):
    loans.write_csv("loans.csv")
    script = """if True:
        import sys
        from nearkin.cli.app import app
        for line in [
            "evaluate loans.csv --holdout 0.3 --report page.html",
            "fit loans.csv --plain --ignore branch,day,age,home -o plain",
            "predict plain --values 50,true,5",
            "fit loans.csv --target rate --id loan -o model",
            "predict model loans.csv",
            "explain model loans.csv --row 1",
            "update model loans.csv --retune",
            "inspect model",
            "neighbors loans.csv",
        ]:
            assert not app(line.split(), standalone_mode=False), line
            assert not {"sklearn", "pandas"} & set(sys.modules), line
    """
    outcome = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert outcome.returncode == 0, outcome.stderr


def test_an_integer_beyond_64_bits_is_a_number():
    model = nearkin.fit([{"x": at / 2, "y": "uv"[at > 4]} for at in range(10)], plain=True)
    with pytest.warns(nearkin.ChangedInputWarning):
        assert model.predict({"x": 10**20})["x"].to_list() == [1e20]
