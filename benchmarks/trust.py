"""Whether the Auto estimators' scores can be trusted, on the 15 tables of benchmarks/tables.py.

    python -m benchmarks.trust DATA/tables --peers peers.json [--parts doubled log_loss notices]

Doubling every training row should add under 0.3 points of loss on average. The mean log loss should be no
worse than a default random forest's. A random split should bring no notice but of rows that truly repeat.
"""

import json
import tempfile

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from benchmarks.tables import REGRESSIONS, Bench, doubled, folds, run_parts, show
from nearkin.cli.app import app


def log_loss(bench: Bench) -> None:
    losses = pd.DataFrame({name: bench.column(name, "log loss") for name in ("forest", "nearkin")}).dropna()
    show("Log loss", pd.concat([losses, losses.mean().to_frame("mean").T]))


def notices(bench: Bench) -> None:
    print("\nNotices of `nearkin evaluate TRAIN --test TEST` on a random split")
    for table in bench.tables:
        X, y, X_test, y_test = next(folds(bench.folder, table))
        with tempfile.TemporaryDirectory() as folder:
            train, test = f"{folder}/train.csv", f"{folder}/test.csv"
            X.assign(target=y).to_csv(train, index=False)
            X_test.assign(target=y_test).to_csv(test, index=False)
            task = "regression" if table in REGRESSIONS else "classification"
            arguments = ["evaluate", train, "--test", test, "--target", "target", "--task", task, "--json"]
            result = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
        hashes = (pd.util.hash_pandas_object(rows, index=False) for rows in (X_test, X))
        print(f"{table} (pandas finds {np.isin(*hashes).sum()} repeats): {result['notices'] or 'none'}")


if __name__ == "__main__":
    run_parts(__doc__, log_loss, doubled, notices)
