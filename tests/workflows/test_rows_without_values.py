"""A row with no values comes out of `predict`, wherever it stands."""

import numpy as np
import pandas as pd
import pytest

import nearkin

A = np.random.default_rng(0).normal(size=40)
TABLE = pd.DataFrame({"a": A, "b": A[::-1], "label": np.where(A > 0, "yes", "no"), "amount": 3 * A})


@pytest.mark.filterwarnings("ignore:No value, and so no prediction")
@pytest.mark.parametrize("target", ["label", "amount"])
def test_a_plain_model_answers_a_file_of_empty_rows(tmp_path, target):
    model = nearkin.fit(TABLE[["a", "b", target]], target=target, plain=True)
    (tmp_path / "empty.csv").write_text("a,b\n,\n,\n")
    (tmp_path / "full.csv").write_text("a,b\n0.5,0.5\n")
    answers = model.predict(tmp_path / "empty.csv")
    assert answers.schema == model.predict(tmp_path / "full.csv").schema
    assert answers.rows() == [(None,) * answers.width] * 2


@pytest.mark.parametrize("values", [[None, 1.5, None, 2.5, None], [1.5, None, None], [None]])
def test_gaps_that_pandas_writes_in_a_single_column_are_rows(tmp_path, values):
    TABLE[["a", "label"]].to_csv(tmp_path / "train.csv", index=False)
    (tmp_path / "new.csv").write_text(pd.DataFrame({"a": values}).to_csv(index=False) + "\n\n")
    rows = nearkin.read(tmp_path / "new.csv", schema=nearkin.read(tmp_path / "train.csv").schema)
    assert rows.X["a"].to_list() == values
