"""Whole jobs on data frames and text, beside the usual pandas and scikit-learn code."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn import neighbors
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict, cross_val_score

import nearkin
from benchmarks.cleaning import iterated_forests, local_outlier_factors, relative_loss, with_swaps
from benchmarks.matching import THREADS, partners, trigrams
from benchmarks.matching_sets import LETTERS, mistyped
from benchmarks.survey.jobs.files import rows_at
from benchmarks.survey.jobs.tuned import losses, mixed_table, split_table, table_peers
from benchmarks.survey.trial import Trial
from benchmarks.text import Task, linear_model


def evaluate(size, rng):
    X, y, *_ = split_table(size, rng, regression=False)
    table, forest = X.assign(grade=np.array(["low", "mid", "high"])[y]), table_peers(False)["forest"]

    def check(ours, theirs):
        assert ours >= theirs
        return f"accuracy {ours:.0%} against {theirs:.0%}"

    return Trial(
        f"{len(X):,} x 12 mixed",
        lambda: nearkin.evaluate(table, target="grade", folds=5).to_dict()["accuracy"],
        {"forest": lambda: cross_val_score(forest, X, y).mean()},
        check,
    )


def words(rng, count):
    return np.array(["".join(rng.choice(list(LETTERS), rng.integers(3, 9))) for _ in range(count)])


def free_text(size, rng):
    """A message has two words of its topic among ten of a common vocabulary."""
    rows, vocabulary = rows_at(size, 500, 10_000), words(rng, 3000)
    topics = rng.integers(12, size=rows + 500)
    common = np.minimum(rng.zipf(1.3, (len(topics), 10)), len(vocabulary)) - 1
    picks = rng.permuted(
        np.c_[common, 50 + 15 * topics[:, None] + rng.integers(25, size=(len(topics), 2))], axis=1
    )
    X = pd.DataFrame({"text": [" ".join(it) for it in vocabulary[picks]]})

    def run(model):
        return lambda: model.fit(X[:rows], topics[:rows]).predict(X[rows:])

    peers = {"TF-IDF and LinearSVC": run(linear_model(Task("topics", X, topics)))}
    return Trial(f"{rows:,} texts", run(nearkin.AutoClassifier()), peers, losses(topics[rows:], False, 4))


def similar_rows(size, rng):
    table = mixed_table(rows_at(size, 600, 40_000), rng)[0]

    def script():
        numbers = table.select_dtypes("number")
        points = pd.get_dummies(((numbers - numbers.mean()) / numbers.std()).fillna(0).join(table["plan"]))
        lists = []
        for _, part in points.groupby(table["town"]):
            distances, rows = neighbors.NearestNeighbors(n_jobs=-1).fit(part).kneighbors()
            found = {"neighbor_index": part.index[rows.ravel()], "distance": distances.ravel()}
            lists.append(pd.DataFrame(found, part.index.repeat(5)))
        return pd.concat(lists).sort_index(kind="stable")

    def check(ours, theirs):
        assert ours.index.equals(theirs.index)
        assert (table["town"][ours.index].array == table["town"][ours["neighbor_index"]].array).all()

    ours = partial(nearkin.neighbors, table, k=5, same="town", on=list(table.columns.drop("town")))
    return Trial(f"{len(table):,} x 12 mixed", ours, {"a search for each group": script}, check)


def places(rng, count):
    return pd.DataFrame({"lat": rng.normal(48, 4, count), "lon": rng.normal(9, 9, count)})


def join_places(size, rng):
    left, right = places(rng, rows_at(size, 1000, 200_000)), places(rng, rows_at(size, 100, 3000))

    def script():
        distances, rows = neighbors.BallTree(np.radians(right), metric="haversine").query(np.radians(left))
        found = right.iloc[rows[:, 0]].set_axis(left.index)
        return left.join(found, rsuffix="_right").assign(distance=6371.0088 * distances[:, 0])

    def check(ours, theirs):
        np.testing.assert_allclose(ours["distance"], theirs["distance"], atol=1e-6)

    shape = f"{len(left):,} to {len(right):,}"
    return Trial(shape, partial(nearkin.join, left, right), {"BallTree": script}, check)


def join_names(size, rng):
    from sparse_dot_topn import sp_matmul_topn

    count = rows_at(size, 500, 20_000)
    names = [" ".join(it) for it in rng.choice(words(rng, 2000), (count, 3))]
    left, right = (pl.DataFrame({"name": it}) for it in ([mistyped(name, rng) for name in names], names))

    def script():
        queries, rows = trigrams(left, right)
        return sp_matmul_topn(queries, rows.T.tocsr(), 1, n_threads=THREADS).indices

    check = losses(np.arange(count), False, 1)
    return Trial(
        f"{count:,} to {count:,}", partial(partners, left, right), {"sparse_dot_topn": script}, check
    )


def related_columns(rng, rows):
    """Six numbers and two categories that follow from three hidden causes."""
    values = np.tanh(rng.normal(size=(rows, 3)) @ rng.normal(size=(3, 8))) + rng.normal(0, 0.15, (rows, 8))
    table = pd.DataFrame(values.round(3)).add_prefix("x")
    return table.assign(**{it: pd.qcut(table[it], 4, list("abcd")).astype(object) for it in ("x6", "x7")})


def impute(size, rng):
    truth = related_columns(rng, rows_at(size, 300, 3000))
    blanks = truth.notna() & (rng.random(truth.shape) < 0.1)
    table = truth.mask(blanks)

    def check(*answers):
        ours, theirs = (100 * relative_loss(truth, it, blanks) for it in answers)
        assert ours < 1.15 * theirs, (ours, theirs)
        return f"loss {ours:.0f} against {theirs:.0f}"

    peers = {"iterated forests": partial(iterated_forests, table)}
    return Trial(f"{len(table):,} x 8 mixed", partial(nearkin.impute, table), peers, check)


def spoiled_table(rng, rows):
    """A table with swapped cells, none of them in its target `x7`, and a mask of those rows."""
    clean = related_columns(rng, rows)
    table, is_odd = with_swaps(clean.drop(columns="x7"), rng)
    return table.assign(x7=clean["x7"]), is_odd


def odd_rows_found(is_odd, *scores):
    """The smooth numbers of this table suit LOF, and either method may find a few more."""
    ours, theirs = (is_odd[np.argsort(it)[-is_odd.sum() :]].mean() for it in scores)
    assert ours >= 0.75 * theirs, (ours, theirs)
    return f"finds {ours:.0%} against {theirs:.0%}"


def audit(size, rng):
    table, is_odd = spoiled_table(rng, rows_at(size, 500, 10_000))

    def script():
        X, y = pd.get_dummies(table.drop(columns="x7")), table["x7"]
        cross_val_predict(HistGradientBoostingClassifier(), X, y, method="predict_proba")
        table.duplicated()
        return local_outlier_factors(table.drop(columns="x7"))

    def ours():
        return nearkin.audit(table, target="x7").rows["outlier_score"].to_numpy()

    return Trial(
        f"{len(table):,} x 8 mixed", ours, {"LOF and boosting": script}, partial(odd_rows_found, is_odd)
    )


JOBS = {
    "evaluate": evaluate,
    "AutoClassifier, free text": free_text,
    "neighbors, same group": similar_rows,
    "join, places": join_places,
    "join, names": join_names,
    "impute": impute,
    "audit": audit,
}
