import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nearkin import KNeighborsRegressor, RadiusNeighborsRegressor


def covered(bounds, truth):
    return (bounds[..., 0] <= truth) & (truth <= bounds[..., 1])


def by_fifths(hits, predictions):
    return np.array([part.mean() for part in np.array_split(hits[np.argsort(predictions)], 5)])


@pytest.mark.parametrize(
    "model", [KNeighborsRegressor(1), KNeighborsRegressor(20), RadiusNeighborsRegressor(0.1)]
)
def test_the_width_follows_the_noise(model):
    rng = np.random.default_rng(0)
    rows = rng.uniform(1, 10, (10_000, 1))
    y = 1e9 + rows[:, 0] * (10 + rng.normal(size=10_000))
    bounds = model.fit(rows[:5000], y[:5000]).predict_interval(rows[5000:])
    hits = covered(bounds, y[5000:])
    assert 0.88 <= hits.mean() <= 0.92
    assert by_fifths(hits, rows[5000:, 0]).min() > 0.84
    assert covered(model.predict_interval(rows[5000:], 0.5), y[5000:]).mean() == pytest.approx(0.5, abs=0.04)


def test_several_outputs_constant_targets_and_a_changed_k():
    rng = np.random.default_rng(1)
    rows, y = rng.normal(size=(100, 2)), np.c_[rng.normal(size=100), np.full(100, 3.0)]
    model = KNeighborsRegressor().fit(rows, y)
    assert_allclose(model.predict_interval(rows[:4])[:, 1], 3)
    fresh = KNeighborsRegressor(9).fit(rows, y[:, 0]).predict_interval(rows[:4])
    assert_allclose(model.set_params(n_neighbors=9).predict_interval(rows[:4])[:, 0], fresh)


def test_a_weights_function_sees_no_rows_past_the_kth_neighbour():
    rng = np.random.default_rng(2)
    rows, y, sample_weights = rng.normal(size=(200, 2)), rng.normal(size=200), rng.uniform(0.5, 2, 200)
    model = KNeighborsRegressor(weights=lambda gaps: np.exp(-gaps / gaps.mean(axis=1, keepdims=True)))
    model.fit(rows, y, sample_weights)
    assert_allclose(model.predict_interval(rows[:9] + 0.1).mean(axis=1), model.predict(rows[:9] + 0.1))


def test_a_coverage_that_cannot_be_promised_is_refused():
    model = KNeighborsRegressor(2).fit(np.arange(6)[:, None], np.arange(6))
    with pytest.raises(ValueError, match="at most 6/7"):
        model.predict_interval([[1]])
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval([[1]], 90)


def test_coverage_on_real_tables(data_folder):
    pooled = []
    for name, target in [
        ("abalone.csv", "rings"),
        ("california_housing.csv.gz", "median_house_value"),
        ("diamonds.csv.gz", "price"),
    ]:
        table = pd.read_csv(data_folder / "tables" / name).dropna().sample(frac=1, random_state=0)[:8000]
        rows, y = pd.get_dummies(table.drop(columns=target)).to_numpy(float), table[target].to_numpy()
        model = KNeighborsRegressor("auto", weights="auto", p=1, scale="standard").fit(rows[::2], y[::2])
        pooled.append(covered(model.predict_interval(rows[1::2]), y[1::2]))
        assert by_fifths(pooled[-1], model.predict(rows[1::2])).min() >= 0.8
    assert 0.88 <= np.concatenate(pooled).mean() <= 0.92
