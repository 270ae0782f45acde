"""Times commands beside the equivalent pandas and scikit-learn scripts. Prints Markdown.

Every figure is of a whole process. NEARKIN_DATA names the folder of real data.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nearkin

TABLE_SCRIPT = """
import json, sys
import pandas as pd
from sklearn.metrics import confusion_matrix
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler
table, tested = pd.read_csv(sys.argv[1], sep="\\t", header=None), int(sys.argv[2])
X, y = table.iloc[:, :-1].to_numpy(), table.iloc[:, -1].to_numpy()
scaler = MinMaxScaler().fit(X[tested:])
model = KNeighborsClassifier(3, n_jobs=-1).fit(scaler.transform(X[tested:]), y[tested:])
matrix = confusion_matrix(y[:tested], model.predict(scaler.transform(X[:tested])))
print(json.dumps({"errors": int(matrix.sum() - matrix.trace())}))
"""
MNIST_SCRIPT = """
import gzip, json, sys
import numpy as np
from sklearn.metrics import confusion_matrix
from sklearn.neighbors import KNeighborsClassifier
def load(name, offset):
    return np.frombuffer(gzip.open(f"{sys.argv[1]}/{name}-ubyte.gz").read(), np.uint8, offset=offset)
parts = ("train", "t10k")
X, queries = (load(f"{part}-images-idx3", 16).reshape(-1, 784).astype(np.float32) for part in parts)
y, true = (load(f"{part}-labels-idx1", 8) for part in parts)
matrix = confusion_matrix(true, KNeighborsClassifier(1, n_jobs=-1).fit(X, y).predict(queries))
print(json.dumps({"errors": int(matrix.sum() - matrix.trace())}))
"""
MAKE_TABLE = """
import sys, numpy as np, polars as pl
X = np.random.default_rng(0).normal(size=(int(sys.argv[2]), 10)).round(5)
labels = pl.Series(["owl", "elk"])[(X[:, 0] * X[:, 1] > 0).astype(int)]
pl.DataFrame(X).with_columns(label=labels).write_csv(sys.argv[1], separator="\\t", include_header=False)
"""
PREDICT_SCRIPT = """
import sys
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
train, rows = (pd.read_csv(path, sep="\\t", header=None) for path in sys.argv[1:3])
model = KNeighborsClassifier(n_jobs=-1).fit(train.iloc[:, :-1], train.iloc[:, -1])
shares = model.predict_proba(rows.iloc[:, :-1])
rows["prediction"], rows[model.classes_] = model.classes_[shares.argmax(axis=1)], shares
rows.to_csv(sys.argv[3], index=False)
"""


def measure(*arguments, runs=1, environment=None):
    """The least seconds of some runs of Python, and the last run's peak megabytes and output."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
        ) as child:
            output = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"failed: {command}")
        seconds.append(time.perf_counter() - start)
    return min(seconds), usage.ru_maxrss / 1024, output


def table(folder, rows):
    path = folder / f"{rows}.tsv"
    if not path.exists():
        measure("-c", MAKE_TABLE, path, rows)
    return path


def race(name, options, script, runs):
    command = ["-m", "nearkin", "evaluate", *options, "--plain", "--json"]
    measure(*command)  # fills the cache of compiled code
    # In turns, so that a slow spell of the machine hits both.
    turns = [(measure(*command), measure("-c", *script)) for _ in range(runs)]
    (ours, _, result), (theirs, _, expected) = map(min, zip(*turns, strict=True))
    errors = " and ".join(str(json.loads(output)["errors"]) for output in (result, expected))
    print(f"| evaluate, {name} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} | {errors} errors |")


def race_on_table(name, path, tested, runs):
    race(
        name, [path, "--test-first", tested, "-k", 3, "--scale", "minmax"], [TABLE_SCRIPT, path, tested], runs
    )


def dating(data, _):
    race_on_table("dating", data / "book/datingTestSet.txt", 100, runs=7)


def mnist(data, _):
    train, test = (data / f"mnist/{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    race("MNIST", [train, "--test", test, "-k", 1], [MNIST_SCRIPT, data / "mnist"], runs=1)


def sizes(_, folder):
    for rows, tested in [(10_000, 2000), (100_000, 20_000), (1_000_000, 10_000)]:
        race_on_table(f"{rows:,} x 10, {tested:,} tested", table(folder, rows), tested, runs=1)


def reading(_, folder):
    path = table(folder, 1_000_000)
    ours, megabytes, _ = measure("-c", "import sys, nearkin; nearkin.read(sys.argv[1])", path, runs=3)
    theirs, peer, _ = measure(
        "-c", "import sys, pandas; pandas.read_csv(sys.argv[1], sep='\\t')", path, runs=3
    )
    memory = f"{megabytes:.0f} and {peer:.0f} MB"
    print(f"| read, 1,000,000 x 11 | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} | {memory} |")


def predict(folder, rows, suffix):
    model = folder / "model.nearkin"
    if not model.exists():
        measure("-m", "nearkin", "fit", table(folder, 1000), "--plain", "-o", model)
        measure("-m", "nearkin", "predict", model, table(folder, 10_000))  # fills the cache of compiled code
    return measure("-m", "nearkin", "predict", model, table(folder, rows), "-o", folder / f"out.{suffix}")[:2]


def predicting(_, folder):
    ours, megabytes = predict(folder, 500_000, "csv")
    files = table(folder, 1000), table(folder, 500_000), folder / "theirs.csv"
    theirs, peer, _ = measure("-c", PREDICT_SCRIPT, *files)
    memory = f"{megabytes:.0f} and {peer:.0f} MB"
    print(f"| predict, 500,000 x 10 | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} | {memory} |")


def memory(_, folder):
    for suffix in ("csv", "parquet"):
        for rows in (500_000, 5_000_000):
            seconds, megabytes = predict(folder, rows, suffix)
            print(f"| predict to {suffix}, {rows:,} x 10 | {seconds:.2f} s | | | {megabytes:.0f} MB |")


def startup(_, folder):
    print(f"| --help | {measure('-m', 'nearkin', '--help', runs=5)[0]:.2f} s | | | |")
    cold = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "cache")}
    for name in ("first demo, compiling", "later demos"):
        print(f"| {name} | {measure('-m', 'nearkin', 'demo', environment=cold)[0]:.2f} s | | | |")


def main():
    parts = {part.__name__: part for part in (dating, mnist, sizes, reading, predicting, memory, startup)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; by default all")
    names = parser.parse_args().parts or parts
    # As pip does on installing, and has done for the peers.
    compileall.compile_dir(Path(nearkin.__file__).parent, quiet=1)
    print("| Job | nearkin | pandas and scikit-learn | Ratio | |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            parts[name](Path(os.environ.get("NEARKIN_DATA", "")), Path(folder))


if __name__ == "__main__":
    main()
