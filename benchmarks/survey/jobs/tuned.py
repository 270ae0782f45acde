"""The estimators that choose their own settings, and prediction intervals."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV, train_test_split

import nearkin
from benchmarks.survey.trial import Trial
from benchmarks.tables import make_model

ROWS = {"small": 400, "large": 8000, "tenfold": 80_000}


def mixed_table(rows, rng):
    """Skewed numbers with gaps, categories and noise, and a target that bends and interacts."""
    causes, town, plan = rng.normal(size=(10, rows)), rng.integers(12, size=rows), rng.integers(3, size=rows)
    X = pd.DataFrame(causes.T * 10.0 ** rng.integers(-2, 5, 10)).add_prefix("measure ")
    X["measure 0"], X["measure 1"] = np.exp(2 * causes[0]), X["measure 1"].mask(rng.random(rows) < 0.1)
    X["town"], X["plan"] = [f"town {it}" for it in town], np.array(["basic", "plus", "family"])[plan]
    y = causes[:2].sum(axis=0) + np.sin(2 * causes[2]) + causes[3] * causes[4] + rng.normal(size=12)[town]
    return X, y + (plan == 1) * (causes[5] > 0) + rng.normal(size=rows) / 2


def losses(truth, regression, slack):
    """A check that our loss, the error or 1 - R² in %, is at most `slack` above the peer's."""

    def check(*answers):
        ours, theirs = (
            100 * np.mean((it - truth) ** 2 / truth.var() if regression else it != truth) for it in answers
        )
        assert ours <= theirs + slack, (ours, theirs)
        return f"loss {ours:.1f} against {theirs:.1f}"

    return check


def split_table(size, rng, regression):
    rows = ROWS[size]
    X, y = mixed_table(rows + max(rows // 4, 400), rng)
    y = y if regression else np.digitize(y, np.quantile(y, [0.3, 0.75]))
    return X[:rows], y[:rows], X[rows:], y[rows:]


def table_peers(regression):
    """Each behind imputation, scaling and encoding."""
    peers = {name: make_model("forest", regression) for name in ("forest", "forest on one thread")}
    peers["forest on one thread"][-1].set_params(n_jobs=1)
    return peers | {"grid search": make_model("tuned kNN", regression)}


def auto(size, rng, regression):
    X, y, queries, truth = split_table(size, rng, regression)

    def run(model):
        return lambda: model.fit(X, y).predict(queries)

    peers = {name: run(model) for name, model in table_peers(regression).items()}
    shape = f"{len(X):,} x {X.shape[1]} mixed"
    return Trial(shape, run(make_model("nearkin", regression)), peers, losses(truth, regression, 0))


def auto_one_row(size, rng):
    X, y, queries, truth = split_table(size, rng, regression=False)
    model, row = nearkin.AutoClassifier().fit(X, y), queries[:1]
    peers = {} if size == "tenfold" else table_peers(regression=False)
    if peers:  # the search for k is not timed here, so it need not be wide
        peers["grid search"][-1].set_params(param_grid={"n_neighbors": [15], "n_jobs": [1]})

    def check(ours, _):
        batch = model.predict(queries)
        assert ours == batch[0]
        assert np.mean(batch == truth) > 0.6

    calls = {name: partial(peer.fit(X, y).predict, row) for name, peer in peers.items()}
    return Trial(f"{len(X):,} x {X.shape[1]} mixed", partial(model.predict, row), calls, check)


def numbers(size, rng):
    rows = ROWS[size]
    X = rng.normal(size=(rows + max(rows // 4, 400), 6))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) * (0.2 + np.abs(X[:, 3]) / 2)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def chosen_k(size, rng, regression):
    X, y, queries, truth = numbers(size, rng)
    y, truth = (y, truth) if regression else (y > 0, truth > 0)
    name = "KNeighborsRegressor" if regression else "KNeighborsClassifier"
    search = partial(GridSearchCV, getattr(neighbors, name)(), {"n_neighbors": [1, 3, 5, 9, 15, 31]})
    peers = {
        f"GridSearchCV(n_jobs={jobs})": lambda jobs=jobs: search(n_jobs=jobs).fit(X, y).predict(queries)
        for jobs in (None, -1)
    }
    ours = getattr(nearkin, name)("auto")
    return Trial(
        f"{len(X):,} x 6", lambda: ours.fit(X, y).predict(queries), peers, losses(truth, regression, 4)
    )


def intervals(size, rng):
    X, y, queries, truth = numbers(size, rng)

    def quantiles(jobs):
        rows = neighbors.NearestNeighbors(n_neighbors=30, n_jobs=jobs).fit(X).kneighbors(queries, None, False)
        return np.quantile(y[rows], [0.05, 0.95], axis=1, method="weibull").T

    def split_conformal(jobs):
        kept, held, y_kept, y_held = train_test_split(X, y, random_state=0)
        model = neighbors.KNeighborsRegressor(10, n_jobs=jobs).fit(kept, y_kept)
        margin = np.quantile(np.abs(model.predict(held) - y_held), 0.9)
        return model.predict(queries)[:, None] + [-margin, margin]

    def check(*answers):
        ours, theirs = (np.mean((it[:, 0] <= truth) & (truth <= it[:, 1])) for it in answers)
        assert 0.85 < ours < 0.95, ours
        return f"covers {ours:.0%} against {theirs:.0%}"

    peers = {
        f"{script.__name__.replace('_', ' ')}, n_jobs={jobs}": partial(script, jobs)
        for script in (quantiles, split_conformal)
        for jobs in (None, -1)
    }
    ours = nearkin.KNeighborsRegressor(10)
    return Trial(f"{len(X):,} x 6", lambda: ours.fit(X, y).predict_interval(queries), peers, check)


JOBS = {
    "AutoClassifier": partial(auto, regression=False),
    "AutoRegressor": partial(auto, regression=True),
    "AutoClassifier, one row": auto_one_row,
    'KNeighborsClassifier("auto")': partial(chosen_k, regression=False),
    'KNeighborsRegressor("auto")': partial(chosen_k, regression=True),
    "predict_interval": intervals,
}
