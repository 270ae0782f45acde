import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import euclidean_distances, haversine_distances

import nearkin
from nearkin import AutoNeighbors


def mixed(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "price": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(10, 2, rows)),
            "age": rng.normal(40, 9, rows),
            "kind": rng.choice(["flat", "house", "barn", "boat"], rows),
            "sold": np.datetime64("2020-01-01") + rng.integers(0, 900, rows),
            "lat": rng.uniform(50, 52, rows),
            "lon": rng.uniform(-1, 1, rows),
            "vector": list(rng.normal(size=(rows, 4))),
            "name": ["".join(rng.choice(list("abcdefghijkl"), 8)) for _ in range(rows)],
            "street": [
                None if at % 9 == 0 else "".join(rng.choice(list("mnopqrst"), 9)) for at in range(rows)
            ],
        }
    )


@pytest.mark.parametrize("left_out", [[], ["name", "street"]], ids=["sparse", "dense"])
def test_neighbours_are_those_of_the_points_and_survive_saving(left_out, tmp_path):
    rows, queries = mixed().drop(columns=left_out), mixed(15, 1).drop(columns=left_out)
    model = AutoNeighbors(4).fit(rows)
    expected = euclidean_distances(model.transform(queries), model.transform(rows))
    nearkin.save(model, tmp_path / "model")
    for each in (model, nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        distances, found = each.kneighbors(queries)
        np.testing.assert_array_equal(found, expected.argsort()[:, :4])
        np.testing.assert_allclose(distances, np.sort(expected)[:, :4], rtol=1e-6)
    assert not model.kneighbors(rows, 1)[0].any()


def test_each_kind_of_column_counts_about_the_same_despite_an_outlier():
    rows = mixed()
    rows.loc[1, "age"] = 1e12
    why = AutoNeighbors(119).fit(rows).explain(rows[:40])
    terms = why[rows.columns].mul(why["distance"] ** 2, axis=0).mean()
    terms["lat"] += terms.pop("lon")
    assert terms.between(0.6, 1.9).all(), terms
    np.testing.assert_allclose(why[rows.columns].sum(axis=1)[why["distance"] > 0], 1)


def test_a_weight_is_the_number_of_columns_that_one_counts_as():
    rows = mixed()[["age", "price", "kind"]]
    weighted = AutoNeighbors(column_weights={"age": 2, "kind": 0}).fit(rows).kneighbors()
    doubled = AutoNeighbors().fit(rows[["age", "price"]].assign(again=rows["age"])).kneighbors()
    np.testing.assert_allclose(weighted[0], doubled[0])
    with pytest.raises(ValueError, match="Did you mean 'price'"):
        AutoNeighbors(column_weights={"prise": 2}).fit(rows)
    with pytest.raises(ValueError, match="from 0 up"):
        AutoNeighbors(column_weights={"price": -1}).fit(rows)


def test_a_place_alone_gives_kilometres_and_a_blank_row_has_no_neighbours():
    places = np.random.default_rng(0).uniform([-90, -180], [90, 180], (50, 2))
    expected = np.sort(haversine_distances(np.radians(places)))[:, 1:3] * 6371.0088
    frame = pl.DataFrame({"Longitude": [*places[:, 1], 3.0], "Latitude": [*places[:, 0], None]})
    model = AutoNeighbors(2).fit(frame)
    distances, rows = model.kneighbors()
    np.testing.assert_allclose(distances[:50], expected)
    assert (model.unit_, rows[50].tolist()) == ("km", [-1, -1])
    with pytest.raises(ValueError, match="no latitude in degrees"):
        model.kneighbors(pl.DataFrame({"Longitude": [0.0], "Latitude": [120.0]}))


def test_names_match_through_misspellings_and_ids_are_ignored():
    people = pl.DataFrame({"id": [7, 3, 5], "name": ["Zoë O'Neil", "Joe Nelson", "Ann Smith"]})
    with pytest.warns(nearkin.IgnoredColumnWarning):
        model = AutoNeighbors(1).fit(people)
    distances, rows = model.kneighbors(pl.DataFrame({"name": ["ZOË ONEIL", "Smyth, Ann", "Zoe"]}))
    assert (rows.ravel().tolist(), distances[0, 0]) == ([0, 2, 0], 0)


@pytest.mark.parametrize("estimator", [nearkin.AutoClassifier, nearkin.AutoRegressor])
def test_transform_gives_the_learned_points(estimator):
    rows, queries = (mixed(count, count)[["age", "kind", "lat"]] for count in (120, 9))
    model = estimator().fit(rows, ((rows["age"] > 40) ^ (rows["lat"] > 51)).astype(int))
    expected = np.sort(cdist(model.transform(queries), model.transform(rows), "cityblock"))[:, :3]
    np.testing.assert_allclose(model.kneighbors(queries, 3)[0], expected)
