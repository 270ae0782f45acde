"""`join`, `impute` and `audit` as whole processes, beside the shortest script for a like job."""

import json
from functools import partial

import numpy as np
import polars as pl

from benchmarks.survey.jobs.commands import NEW, TRAIN, command, race
from benchmarks.survey.jobs.files import FOLDER, rows_at
from benchmarks.survey.jobs.records import odd_rows_found, places, related_columns, spoiled_table

READ = f"import numpy as np, pandas as pd\ntable = pd.read_csv({str(TRAIN)!r})\n"
OUTPUT, THEIRS = FOLDER / "ours.csv", FOLDER / "theirs.csv"


def join(size, rng):
    count = rows_at(size, 800, 50_000)
    places(rng, count).to_csv(TRAIN, index=False), places(rng, count // 10).to_csv(NEW, index=False)
    script = READ + (
        f"from sklearn.neighbors import BallTree\nright = pd.read_csv({str(NEW)!r})\n"
        "distances, rows = BallTree(np.radians(right), metric='haversine').query(np.radians(table))\n"
        "table = table.join(right.iloc[rows[:, 0]].set_axis(table.index), rsuffix='_right')\n"
        "print(table.assign(distance=6371.0088 * distances).to_csv(), end='')"
    )

    def check(*outputs):
        np.testing.assert_allclose(*(pl.read_csv(it)["distance"] for it in outputs), atol=1e-6)

    return race(f"{count:,} to {count // 10:,}", partial(command, "join", TRAIN, NEW), script, check)


def impute(size, rng):
    truth = related_columns(rng, rows_at(size, 800, 10_000)).select_dtypes("number")
    truth.mask(rng.random(truth.shape) < 0.1).to_csv(TRAIN, index=False)
    script = READ + (
        "from sklearn.impute import KNNImputer\ntable[:] = KNNImputer().fit_transform(table)\n"
        f"table.to_csv({str(THEIRS)!r}, index=False)"
    )

    def check(*_):
        ours, theirs = (
            np.sum((pl.read_csv(it).to_numpy() - truth.to_numpy()) ** 2) for it in (OUTPUT, THEIRS)
        )
        assert ours < theirs
        return f"{ours / theirs:.2f} of KNNImputer's error"

    return race(f"{len(truth):,} x 6", partial(command, "impute", TRAIN, "-o", OUTPUT), script, check)


def audit(size, rng):
    table, is_odd = spoiled_table(rng, rows_at(size, 800, 10_000))
    table.to_csv(TRAIN, index=False)
    script = READ + (
        "from sklearn.ensemble import HistGradientBoostingClassifier as Boosting\n"
        "from sklearn.model_selection import cross_val_predict\n"
        "from sklearn.neighbors import LocalOutlierFactor\n"
        "X = pd.get_dummies(table.drop(columns='x7'))\n"
        "cross_val_predict(Boosting(), X, table['x7'], method='predict_proba')\n"
        "table.duplicated()\n"
        "print((-LocalOutlierFactor().fit(X).negative_outlier_factor_).tolist())"
    )

    def check(_, output):
        return odd_rows_found(is_odd, pl.read_csv(OUTPUT)["outlier_score"].to_numpy(), json.loads(output))

    ours = partial(command, "audit", TRAIN, "--target", "x7", "-o", OUTPUT)
    return race(f"{len(table):,} x 8 mixed", ours, script, check)


JOBS = {"nearkin join": join, "nearkin impute": impute, "nearkin audit": audit}
