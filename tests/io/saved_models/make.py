"""Adds a small model of each kind, with its answers, to the files that every later release must open.

    python -m tests.io.saved_models.make

Files that exist are kept. When the format's version rises, the new files go in a new folder.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix, issparse

import nearkin
from nearkin.persistence.container import FORMAT

HERE = Path(__file__).parent
METHODS = ("predict", "predict_proba", "predict_interval", "score_samples", "transform")


def inputs():
    """Rows of each form, from formulas, since a random generator's stream may change between releases."""
    at = np.arange(46)
    numbers = np.column_stack([at * 37 % 101 / 10, at * 53 % 89 * 10.0, at * 11 % 47 / 47])
    table = pl.DataFrame(
        {
            "length": pl.Series(numbers[:, 0]).scatter([3, 44], None),
            "price": numbers[:, 1] ** 2,
            "colour": np.array(["red", "green", "blue"])[at % 3],
            "ripe": at % 4 == 0,
            "picked": np.datetime64("2024-01-01") + at * 13 % 200,
        }
    )
    images = np.zeros((46, 9, 9), np.uint8)
    for number, (image, upright) in enumerate(zip(images, numbers[:, 0] > 5, strict=True)):
        (image.T if upright else image)[3 + number % 3, 1 + number % 2 : 6 + number % 3] = 255 - number
    sparse = csr_matrix(np.where(numbers > np.median(numbers, axis=0), numbers, 0))
    distances = np.abs(numbers[:, :1] - numbers[:40, 0])
    words = np.array(["grey", "brown", "quiet", "young", "large", "rare", "wild"])
    sounds = np.where(numbers[:, 0] > 5, "hoots at night", "grazes all day")
    notes = [f"a {words[n % 7]} {words[n // 7]} one {sound}" for n, sound in enumerate(sounds)]
    texts = pl.DataFrame({"note": notes, "vector": numbers, "ripe": table["ripe"]})
    return {
        "numbers": numbers,
        "gaps": np.where(at[:, None] % 5 == np.arange(3), np.nan, numbers),
        "table": table,
        "texts": texts,
        "images": images,
        "sparse": sparse,
        "distances": distances,
    }


def recipes():
    """Each file's name, with its estimator, the form of its rows, and its targets."""
    numbers = inputs()["numbers"][:40]
    labels, amounts = np.where(numbers[:, 0] > 5, "owl", "elk"), numbers[:, 0] * 3 + numbers[:, 2]
    weighted = {"p": 3, "metric_params": {"w": [1, 0.01, 7]}}
    return {
        "classifier": (nearkin.KNeighborsClassifier("auto", scale="minmax"), "numbers", labels),
        "classifier-sparse": (nearkin.KNeighborsClassifier(3, metric="cosine"), "sparse", labels),
        "classifier-precomputed": (nearkin.KNeighborsClassifier(metric="precomputed"), "distances", labels),
        "regressor": (nearkin.KNeighborsRegressor(weights="distance", **weighted), "numbers", amounts),
        "radius-classifier": (nearkin.RadiusNeighborsClassifier(90, outlier_label="elk"), "numbers", labels),
        "radius-regressor": (nearkin.RadiusNeighborsRegressor(2, scale="standard"), "numbers", amounts),
        "neighbors": (nearkin.NearestNeighbors(n_neighbors=2, metric="canberra"), "numbers", None),
        "transformer": (nearkin.KNeighborsTransformer(n_neighbors=2), "numbers", None),
        "radius-transformer": (nearkin.RadiusNeighborsTransformer(radius=30), "numbers", None),
        "kernel-density": (nearkin.KernelDensity(bandwidth="scott"), "numbers", None),
        "neighbors-density": (nearkin.KNeighborsDensity(), "numbers", None),
        "outliers": (nearkin.LocalOutlierFactor(4, novelty=True, contamination=0.2), "numbers", None),
        "imputer": (nearkin.KNNImputer(weights="distance", add_indicator=True), "gaps", None),
        "auto-imputer": (nearkin.AutoImputer(), "gaps", None),
        "images": (nearkin.ImageClassifier(), "images", labels),
        "auto-classifier": (nearkin.AutoClassifier(), "table", labels),
        "auto-regressor": (nearkin.AutoRegressor(), "table", amounts),
        "auto-scaled": (nearkin.AutoClassifier(scale="standard"), "table", labels),
        "auto-texts": (nearkin.AutoClassifier(), "texts", labels),
        "auto-texts-scaled": (nearkin.AutoRegressor(scale="standard"), "texts", amounts),
        "auto-neighbors": (nearkin.AutoNeighbors(2, column_weights={"price": 2}), "table", None),
        "auto-neighbors-texts": (nearkin.AutoNeighbors(2), "texts", None),
        "prototypes": (nearkin.PrototypeClassifier(4), "numbers", labels),
        "prototypes-condensed": (nearkin.PrototypeClassifier(method="condensed"), "numbers", labels),
        "prototypes-images": (nearkin.PrototypeClassifier(4), "images", labels),
        "prototypes-table": (nearkin.PrototypeClassifier(4), "table", labels),
    }


def fitted(name):
    estimator, form, targets = recipes()[name]
    return estimator.fit(inputs()[form][:40], targets), form


def answers(model, form):
    """What each method gives for the rows that no model has seen."""
    queries = inputs()[form][40:]
    given = {method: getattr(model, method)(queries) for method in METHODS if hasattr(model, method)}
    if hasattr(model, "kneighbors"):
        given["distances"], given["rows"] = model.kneighbors(queries)
    return {name: (value.toarray() if issparse(value) else value).tolist() for name, value in given.items()}


def add_from_command_line(folder):
    """This file also tells of its training file. `predict` reads `new.csv` by that account."""
    table = inputs()["table"].with_columns(
        kind=pl.when(pl.col("length") > 5).then(pl.lit("owl")).otherwise(pl.lit("elk"))
    )
    table, path = table.with_row_index("id", 1), folder / "command-line" / "model.nearkin"
    if path.exists():
        return
    path.parent.mkdir()
    table[40:].write_csv(new := path.with_name("new.csv"))
    command = [sys.executable, "-m", "nearkin"]
    subprocess.run([*command, "fit", "-", "-o", path], input=table[:40].write_csv().encode(), check=True)
    subprocess.run([*command, "predict", path, new, "-o", path.with_name("expected.csv")], check=True)


def main():
    folder = HERE / f"format-{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name in recipes():
        if not (path := folder / f"{name}.nearkin").exists():
            model, form = fitted(name)
            expected = {"form": form, "answers": answers(model, form)}
            nearkin.save(model, path)
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
    add_from_command_line(folder)


if __name__ == "__main__":
    main()
