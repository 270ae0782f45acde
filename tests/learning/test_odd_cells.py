import numpy as np
import pandas as pd
import pytest

from nearkin.predictors.cleaning import odd_cells
from nearkin.predictors.cleaning.odd_cells import find_odd_cells
from nearkin.tables.reading import read_table


def parcels(rows=500):
    random = np.random.default_rng(0)
    side = random.uniform(10, 60, rows)
    noise = 1 + 0.02 * random.normal(size=(3, rows))
    columns = {"side": side, "kg": side**2 / 90 * noise[0], "price": (3 + side / 4) * noise[1]}
    return pd.DataFrame(columns | {"size": np.where(side < 35, "small", "large"), "km": 300 * noise[2]})


@pytest.mark.parametrize("references", [6000, 250])
def test_wrong_cells_are_flagged_with_their_expected_values(monkeypatch, references):
    monkeypatch.setattr(odd_cells, "_MOST_REFERENCES", references)
    frame, order = parcels(), np.argsort(parcels()["side"].to_numpy())
    small, other, large = order[[60, 90, 440]]
    frame.loc[small, "price"], frame.loc[other, "size"] = frame["price"][large], "large"
    frame.loc[large, "km"] *= 1000
    found = find_odd_cells(read_table(frame), threads=2)
    assert {small, large} <= set(np.flatnonzero(found.flagged)) <= {small, other, large}
    assert found.columns[[small, other, large]].tolist() == [2, 3, 4]
    assert found.scores[other] > np.quantile(found.scores, 0.98)
    truth = [pytest.approx(parcels()["price"][small], rel=0.1), "small", pytest.approx(300, rel=0.1)]
    assert [frame.iat[found.expected[it], found.columns[it]] for it in (small, other, large)] == truth
    assert (found.neighbors != np.arange(len(frame))[:, None]).all()
    assert np.abs(frame["side"][found.neighbors[small]] - frame["side"][small]).max() < 3


def test_a_lone_column_shows_its_extreme_value():
    found = find_odd_cells(read_table(pd.DataFrame({"metres": [*np.linspace(1.5, 2, 60), 175]})))
    assert np.flatnonzero(found.flagged).tolist() == [60]


def test_unrelated_columns_and_tiny_tables_have_nothing_odd():
    random = np.random.default_rng(0)
    noise = pd.DataFrame({"a": random.normal(size=400), "b": random.choice([*"xyz"], 400), "c": 1.0})
    assert not find_odd_cells(read_table(noise)).flagged.any()
    tiny = find_odd_cells(read_table(noise[:4]))
    assert (tiny.scores.tolist(), tiny.columns.tolist()) == ([0] * 4, [-1] * 4)
