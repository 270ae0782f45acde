import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.utils.estimator_checks import check_estimator
from typer.testing import CliRunner

import nearkin
from nearkin.cli.app import app
from nearkin.predictors.cleaning import imputer

pytestmark = pytest.mark.filterwarnings("ignore:.*(is not filled|is left out)")
LEVELS = np.arange(90) % 3


def truth():
    """Columns of many types, which all follow from one of three levels."""
    days = pd.to_datetime("2024-03-01") + pd.to_timedelta(40 * LEVELS, "D")
    columns = {
        "whole": pd.array(10 + LEVELS, "Int16"),
        "float": np.float32(0.1) + LEVELS.astype(np.float32),
        "word": np.array([" cat", "dog", "elk"])[LEVELS],
        "grade": pd.Categorical(np.array(["c", "N/A", "a"])[LEVELS], ["c", "N/A", "a", "unused"], True),
        "code": pd.Categorical(7 * LEVELS),
        "flag": pd.Series(LEVELS == 1, dtype=object),
        "day": days,
        "moment": days.tz_localize("Europe/Paris"),
        "span": days - days[0],
        "price": np.array(["$1,200.50", "$80.00", "$3.25"])[LEVELS],
    }
    return pd.DataFrame(columns).set_axis([f"r{at // 2}" for at in range(90)])


def blanked(frame):
    return frame.mask(np.arange(len(frame))[:, None] % 17 == np.arange(frame.shape[1]))


FILLERS = [nearkin.impute, lambda frame: nearkin.AutoImputer().fit_transform(frame)]


@pytest.mark.parametrize("fill", FILLERS)
def test_a_pandas_frame_keeps_its_index_types_and_spellings(fill):
    frame = blanked(truth())
    pd.testing.assert_frame_equal(fill(frame), truth(), check_exact=True)
    pd.testing.assert_frame_equal(frame, blanked(truth()))


@pytest.mark.parametrize("fill", FILLERS)
def test_a_polars_frame_keeps_its_types(fill):
    whole = pl.DataFrame(
        {
            "whole": pl.Series(LEVELS, dtype=pl.UInt8),
            "word": pl.Series(np.array(["a", "b", "c"])[LEVELS], dtype=pl.Enum(["c", "b", "a"])),
            "kind": pl.Series(np.array(["a", "b", "c"])[LEVELS], dtype=pl.Categorical),
            "flag": LEVELS == 1,
            "day": np.datetime64("2024-01-01") + LEVELS,
            "clock": [datetime.time(at + 8) for at in LEVELS],
            "money": pl.Series(LEVELS / 4).cast(pl.Decimal(9, 2)),
        }
    ).with_columns(moment=pl.col("day").cast(pl.Datetime("ms")).dt.replace_time_zone("Asia/Tokyo"))
    rows = pl.int_range(pl.len()) % 17
    frame = whole.select(pl.when(rows != at).then(pl.col(it)) for at, it in enumerate(whole.columns))
    assert_frame_equal(fill(frame), whole)


def test_nullable_and_decimal_columns_can_be_saved(tmp_path):
    frame = pd.DataFrame({"a": pd.array([True, None, False], "boolean"), "b": [Decimal(1), Decimal(1), None]})
    nearkin.save(model := nearkin.AutoImputer().fit(frame), tmp_path / "model")
    pd.testing.assert_frame_equal(nearkin.load(tmp_path / "model").transform(frame), model.transform(frame))


def test_new_rows_are_filled_from_the_training_rows_by_a_loaded_model(tmp_path):
    nearkin.save(
        nearkin.AutoImputer(add_indicator=True).fit(blanked(truth()[["word", "float"]])), tmp_path / "m"
    )
    model = nearkin.load(tmp_path / "m")
    filled = model.transform(pd.DataFrame({"extra": [None], "float": [2.0], "word": [np.nan]}))
    assert filled.values.tolist() == [[None, 2.0, "elk", True, False]]
    assert list(filled.columns[3:]) == list(model.get_feature_names_out()[2:])
    assert model.transform(pl.DataFrame({"word": ["dog"], "float": [None]}))["float"][0] == pytest.approx(1.1)


def test_estimator_checks():
    check_estimator(nearkin.AutoImputer(), on_skip=None)


def related(rows):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, rows))
    return np.column_stack([a, b, a + b, noise])


@pytest.mark.parametrize("most_scanned", [10_000, 100])
def test_the_reported_error_is_that_of_unseen_cells(monkeypatch, most_scanned):
    monkeypatch.setattr(imputer, "_MOST_SCANNED_ROWS", most_scanned)
    whole = related(600)
    frame = blanked(pd.DataFrame(whole, columns=["a", "b", "sum", "noise"]))
    filled, summary = nearkin.impute(frame, return_summary=True)
    assert summary.filled == frame.isna().sum().to_dict()
    for at, name in enumerate(frame):
        error = np.sqrt(np.mean((filled[name] - whole[:, at])[frame[name].isna()] ** 2))
        reported, plain = summary.errors[name]["error"], summary.errors[name]["baseline"]
        assert max(error, reported) < 0.5 * plain if name != "noise" else reported > 0.95 * plain


@pytest.mark.parametrize("fill", FILLERS)
def test_what_cannot_be_filled_stays(fill):
    words = ["red", "old", "big", "wet", "odd", "shy", "dim", "raw", "icy", "sly"]
    frame = pd.DataFrame(
        {
            "customer_id": [None, *(f"C{at}" for at in range(89))],
            "note": [None, *(f"a {words[at % 10]} and {words[at // 10]} thing" for at in range(89))],
            "empty": np.nan,
            "level": LEVELS,
            "size": [-999, -999, np.inf, np.nan, *(10.0 * LEVELS[4:])],
        }
    )
    with pytest.warns(UserWarning, match="-999"):
        filled = fill(frame)
    pd.testing.assert_frame_equal(filled, frame.fillna({"size": 0}))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[1], [None], [2], [6]], [[1], [2], [2], [6]]),
        ([[1, 5], [None, None]], [[1, 5], [1, 5]]),
        ([[1, None], [None, 5]], [[1, 5], [1, 5]]),
        ([[1, 7], [2, 7], [3, None]], [[1, 7], [2, 7], [3, 7]]),
    ],
)
def test_tables_with_little_to_learn_from(rows, expected):
    np.testing.assert_array_equal(
        nearkin.AutoImputer().fit_transform(rows), np.array(expected, float), strict=True
    )


def run(path, *options):
    outcome = CliRunner().invoke(app, ["impute", str(path), *map(str, options)])
    assert outcome.exit_code == 0, outcome.output
    return outcome


def test_a_file_comes_back_as_it_was_written(tmp_path):
    kinds = ["007;1.200,50 €;31.01.2024;=cat", "010;80,00 €;01.02.2024;+dog", "123;3,25 €;15.03.2024;@elk"]
    lines = ["id;code;price;day;kind", *(f"k{at};{kinds[at % 3]}" for at in range(60))]
    lines[9], lines[10] = "NA;" + kinds[2], ";;;;"
    whole = "\n".join([*lines, ""])
    for at, marker in enumerate(["", "NA", "?", "N/A"], 1):
        lines[at] = ";".join(marker if n == at else it for n, it in enumerate(lines[at].split(";")))
    (tmp_path / "in.csv").write_text("\n".join([*lines, ""]), "utf-8")
    outcome = run(tmp_path / "in.csv", "-o", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8-sig") == whole
    assert "Filled 4 cells" in outcome.stderr
    run(tmp_path / "in.csv", "--mark", "-o", tmp_path / "out.parquet")
    marked = nearkin.impute(tmp_path / "in.csv", mark=True)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), marked)
    assert marked["day_filled"].arg_true().to_list() == [2]


@pytest.mark.parametrize(
    "text",
    [
        "1,10\n2,20\n1,{}\n2,20\n1,10\n",
        '"",a,b\n0,1,10\n1,2,20\n2,1,{}\n3,1,10\n',
        'a,a,"",b\n1,5,x,10\n2,6,y,20\n1,5,x,{}\n1,5,x,10\n',
        "n,a,b\n,,\nx,1,10\nx,1,{}\nTotal,2,\n",
    ],
    ids=["no header", "saved index", "odd names", "totals"],
)
def test_the_frame_of_a_file_stays(tmp_path, text):
    (tmp_path / "in.csv").write_text(text.format(""))
    assert run(tmp_path / "in.csv").stdout == text.format(10)


def test_a_file_with_types_keeps_them(tmp_path):
    columns = {
        "time": [datetime.time(8 + it) for it in LEVELS],
        "span": [datetime.timedelta(int(it)) for it in LEVELS],
        "grade": pl.Series(np.array(["=a", "b", "c"])[LEVELS]).cast(pl.Enum(["c", "b", "=a"])),
        "moment": pl.Series(LEVELS).cast(pl.Datetime("ms", "Asia/Tokyo")),
        "digits": LEVELS.astype(str),
    }
    whole = pl.DataFrame(columns)
    gaps = pl.DataFrame([it.clone().scatter(at, None) for at, it in enumerate(whole.drop("grade"))])
    gaps = gaps.insert_column(2, whole["grade"])
    gaps.write_parquet(tmp_path / "in.parquet")
    run(tmp_path / "in.parquet", "-o", tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), whole)
    assert run(tmp_path / "in.parquet").stdout.splitlines()[1].startswith("08:00:00,0:00:00,'=a,")
    gaps.select("grade", "digits").write_ndjson(tmp_path / "in.jsonl")
    assert_frame_equal(nearkin.impute(tmp_path / "in.jsonl").select("digits"), whole.select("digits"))


@pytest.mark.parametrize("fill", FILLERS)
def test_codes_are_not_averaged_and_a_phone_number_is_not_lent(fill):
    columns = {
        "zip code": np.array([10115, 50667, 80331, 10115, 80331, 10115])[np.arange(90) % 6],
        "branch": np.array(["01067", "50667", "80331", "01067", "80331", "01067"])[np.arange(90) % 6],
        "Phone": 5_550_000 + np.arange(90) ** 2,
        "reach": [f"0171{it**2:07}" for it in range(90)],
    }
    frame = pl.DataFrame(columns)
    filled = fill(pl.concat([frame, frame.clear(1)]))
    assert filled.row(-1) == (10115, "01067", None, None)


def test_options_name_markers_and_columns():
    frame = pl.DataFrame({"zone": [1, 1, 1, 9, 9, 5, -1], "secret": [1, 1, 1, 2, 2, 2, None]})
    filled = nearkin.impute(frame, missing="-1", text="zone", ignore="secret")
    assert filled.row(-1) == (1, None)
    with pytest.raises(ValueError, match="keeps every row"):
        nearkin.impute(frame, skip_bad_rows=True)
