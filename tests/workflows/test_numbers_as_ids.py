"""Numbers that pandas made up are not taken for the ids that a user named."""

import numpy as np
import pandas as pd
import pytest

import nearkin


def table(seed):
    rows = np.random.default_rng(seed).normal(size=(60, 2))
    return pd.DataFrame({"loan": range(60), "a": rows[:, 0], "b": rows[:, 1], "label": ["yes", "no"] * 30})


@pytest.fixture
def model():
    return nearkin.fit(table(0), id="loan", plain=True)


@pytest.mark.parametrize("rows", [table(1).sort_values("a"), table(1).drop([0, 7])])
def test_other_rows_numbered_alike_overwrite_only_when_confirmed(model, rows):
    with pytest.raises(ValueError, match="may only count this file's rows"):
        model.update(rows)
    assert model.update(rows, id="loan").last_update.corrected == len(rows)


def test_corrected_labels_in_any_order_need_no_confirmation(model):
    assert model.update(table(0).sort_values("a").assign(label="yes")).last_update.corrected == 60


def test_the_header_of_an_unnamed_series_removes_no_row(model, tmp_path):
    pd.Series([5, 9]).to_csv(tmp_path / "gone.csv", index=False)
    with pytest.raises(nearkin.DataError, match="could be the id 0"):
        model.update(tmp_path / "gone.csv", remove=True)
    assert model.n_train == 60
    assert model.update(tmp_path / "gone.csv", remove=True, header=False).last_update.removed == 3
