"""A data frame's columns get the types that the same columns get in a file."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin
from nearkin.tables.columns import kind_of
from nearkin.tables.reading import read_like, read_table

pytestmark = pytest.mark.filterwarnings("ignore:.*(gives away|taken for a missing|unlike in training)")


def rows(count, seed):
    random = np.random.default_rng(seed)
    income, area = random.integers(20_000, 99_000, count), random.uniform(20, 90, count)
    return pd.DataFrame(
        {
            "income": [f"${it:,}" for it in income],
            "area": [f"{it:.2f}㎡" if it > 25 else "null ㎡" for it in area],
            "views": [f"{it:.2f}{'KM'[int(it) % 2]}" for it in random.uniform(1, 9, count)],
            "day": [f"{day}/03/2024" for day in random.integers(1, 29, count)],
            "hour": [f"{hour}.00.00" for hour in random.integers(10, 24, count)],
            "town": random.choice(["Paris", "Paris", "Paris", "PARIS.", "Rome", "?"], count),
            "member": random.choice(["TRUE", "false", "-"], count),
            "depth": np.where(random.random(count) < 0.2, -999, random.integers(1, 99, count)),
            "label": np.where(income / 1000 + area > 115, "yes", "no"),
        }
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    for name, count, seed in [("train", 150, 0), ("new", 30, 1)]:
        rows(count, seed).to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_a_frame_and_its_file_give_one_model(files, tmp_path, read_csv):
    train = nearkin.read(files / "train.csv")
    new = nearkin.read(files / "new.csv", schema=train.schema)
    from_file = nearkin.AutoClassifier().fit(train.X, train.y)
    frame, new_frame = (read_csv(files / f"{name}.csv")[train.X.columns] for name in ("train", "new"))
    nearkin.save(nearkin.AutoClassifier().fit(frame, train.y), tmp_path / "model")
    from_frame = nearkin.load(tmp_path / "model")
    assert from_frame.ignored_columns_ == {}
    expected = from_file.predict_proba(new.X)
    np.testing.assert_allclose(from_frame.predict_proba(new_frame), expected)
    np.testing.assert_allclose(
        [from_frame.predict_proba(new_frame[at : at + 1])[0] for at in range(30)], expected
    )
    from_file.partial_fit(new.X, new.y)
    from_frame.partial_fit(new_frame, new.y)
    np.testing.assert_allclose(from_frame.predict_proba(frame), from_file.predict_proba(train.X))


@pytest.mark.parametrize("name", ["tables/titanic.csv", "tables/penguins.csv", "tables/letter.csv"])
def test_a_frame_of_text_gets_the_types_of_its_file(data_folder, name):
    X = nearkin.read(data_folder / name).X
    as_text = read_table(pd.read_csv(data_folder / name, dtype=str, keep_default_na=False)[X.columns])
    assert as_text.cells(slice(None)).tolist() == read_table(X).cells(slice(None)).tolist()


def test_digits_left_as_text_in_a_typed_frame_are_categories():
    assert kind_of(read_table(pd.DataFrame({"code": ["1", "20"], "size": [1, 2]})).columns[0]) == "text"


def test_queries_take_the_training_conventions_unless_they_prove_others():
    training = read_table(pd.DataFrame({"day": ["31/01/2024"], "size": ["1,5"]}))
    for query in (["03/04/2024", "1.234"], ["2024-04-03", "1234.0"]):
        cells = read_like([query], training, [0, 1], False, "model").cells([0])
        assert cells.tolist() == [["2024-04-03", 1234]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*(f"{at}.5" for at in range(20)), "about 3"], "'about 3' at position 20.*categorical"),
        (["01/02/2024", "03/04/2024"], "day or the month"),
        (["1,234", "12"], "decimals or thousands"),
    ],
)
def test_what_a_file_is_refused_for_a_frame_is_refused_for(cells, message):
    with pytest.raises(ValueError, match=message):
        read_table(pd.DataFrame({"a": cells}))
    assert kind_of(read_table(pd.DataFrame({"a": pd.Categorical(cells)})).columns[0]) == "text"


def test_a_sentinel_is_reported():
    with pytest.warns(UserWarning, match="'x0', -999 is taken for a missing value"):
        assert read_table([[-999], [3], [-999]]).cells([0, 1]).tolist() == [[None], [3]]


def test_a_removed_category_leaves_the_model():
    X = pd.DataFrame({"size": np.arange(40) % 7, "town": ["Rome", "Oslo"] * 19 + ["Secretville"] * 2})
    model = nearkin.AutoClassifier().fit(X, np.arange(40) % 3).remove([38, 39])
    assert b"Secretville" not in pickle.dumps(model)


def test_numbers_are_read_without_polars():
    code = "import sys, nearkin.tables.reading as c; c.read_table([[1.5]]); print('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_columns_that_were_read_as_categories_stay_categories(tmp_path):
    (path := tmp_path / "d.csv").write_text("code,y\n" + "1.5,a\n2.5,b\n3.5,a\n$4,b\n" * 5)
    assert read_table(nearkin.read(path, text="code").X).cells([0, 3]).tolist() == [["1.5"], ["$4"]]


def test_a_model_fitted_on_a_frame_predicts_from_its_file(files, tmp_path):
    frame, new = (pd.read_csv(files / f"{name}.csv") for name in ("train", "new"))
    model = nearkin.AutoClassifier().fit(frame.drop(columns="label"), frame["label"])
    nearkin.save(model, tmp_path / "model")
    answers = nearkin.Model.load(tmp_path / "model").predict(files / "new.csv")
    np.testing.assert_allclose(answers["probability_yes"], model.predict_proba(new)[:, 1])


def test_a_sentinel_in_a_regression_target_is_missing():
    X = np.arange(60.0)[:, None]
    model = nearkin.AutoRegressor().fit(X, np.where(np.arange(60) % 5, X[:, 0], -999))
    assert (model.n_unlabelled_, model.predict(X).min() >= 0) == (12, True)
