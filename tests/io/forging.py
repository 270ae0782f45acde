"""Model files with one value changed and a valid checksum. For a long run: python -m tests.io.forging 300"""

import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import nearkin
from nearkin.persistence.container import read_container, write_container
from tests.io.saved_models import make

VALUES = [
    None,
    -1,
    0,
    2,
    10**6,
    1.5,
    True,
    "",
    "x",
    [],
    [0],
    {"float": "nan"},
    {"float": "inf"},
    {"tuple": []},
    {"dict": []},
    10**12,
    {"range": [0, 10**12, 1]},
]
ARRAYS = [
    *(np.zeros_like, np.negative, np.ravel, np.flip),
    lambda array: array[: len(array) // 2],
    lambda array: array[..., :1],
    lambda array: array[:0],
    lambda array: array[None],
    lambda array: np.concatenate([array, array]),
    lambda array: array * 100,
    lambda array: array + np.nan,
    lambda array: array.astype(np.float32),
    lambda array: array.astype(np.int64) * 10**7,
    lambda array: np.append(array[:-1], array[:1], axis=0),
    lambda array: np.empty((10**12, 0), array.dtype),
]
# Models of `nearkin.fit`, whose files also describe their training data: the data's suffix, and the options.
FITS = {
    "fit-groups": ("csv", {"target": "kind", "id": "id", "group": "site"}),
    "fit-times": ("csv", {"target": "price", "id": "id", "time": "picked"}),
    "fit-plain": ("csv", {"target": "ringed", "plain": True, "ignore": "colour,site,kind,length,picked"}),
    "fit-prototypes": ("csv", {"target": "kind", "prototypes": 4}),
    "fit-texts": ("jsonl", {"target": "kind"}),
    "fit-images": ("npz", {}),
    "fit-sparse": ("svm", {}),
}


def saved(folder, name):
    """The file of a model in FITS or `make.recipes`, and the function that uses it."""
    path = folder / "model.nearkin"
    if name not in FITS:
        model, form = make.fitted(name)
        nearkin.save(model, path)
        return path, partial(use_estimator, form)
    suffix, options = FITS[name]
    _write_rows(train := folder / f"train.{suffix}", slice(40))
    _write_rows(new := folder / f"new.{suffix}", slice(40, None))
    nearkin.fit(train, **options).save(path)
    return path, partial(use_model, new)


def _write_rows(path, rows):
    inputs, at = make.inputs(), pl.int_range(46)
    kinds = np.where(inputs["numbers"][:, 0] > 5, "owl", "elk")
    match path.suffix:
        case ".csv":
            names = {"id": pl.format("bird {}", at), "site": pl.format("site {}", at // 3)}
            written = {"mass": pl.format("{} kg", at % 7), "ringed": pl.format("+{}", at % 2)}
            inputs["table"].with_columns(kind=kinds, **names, **written)[rows].write_csv(path)
        case ".jsonl":
            inputs["texts"].with_columns(kind=kinds)[rows].write_ndjson(path)
        case ".npz":
            np.savez(path, X=inputs["images"][rows], y=kinds[rows])
        case ".svm":
            wide = sparse.hstack([inputs["sparse"], sparse.eye(46, 1200, k=1150)], "csr")[rows]
            pairs = (" ".join(map("{}:{}".format, it.indices + 1, it.data)) for it in wide)
            path.write_text("".join(f"{n % 2} {it}\n" for n, it in enumerate(pairs)))


def use_estimator(form, path):
    model = nearkin.load(path)
    yield
    make.answers(model, form)


def use_model(rows, path):
    model = nearkin.Model.load(path)
    yield
    repr(model), model.predict(rows), str(model.explain(rows))
    if model.predictor.kind.family != "prototypes":
        model.update(rows).predict(rows)
    model.save(path)


def _slots(node):
    # The ends of a long list stand for the rest, which would take most of the seeds.
    places = node if isinstance(node, dict) else sorted({*range(len(node))[:15], *range(len(node))[-1:]})
    for key, child in ((key, node[key]) for key in places):
        if key not in ("cv_results_", "array"):
            yield node, key
            if isinstance(child, dict | list):
                yield from _slots(child)


def forge(source, path, rng):
    version, structure, tensors = read_container(source)
    if rng.random() < 0.4:
        name = rng.choice(sorted(tensors))
        tensors[name] = np.array(rng.choice(ARRAYS)(np.atleast_1d(tensors[name]) * 1), order="C")
    else:
        in_origin = structure["origin"] and rng.random() < 0.6
        parent, key = rng.choice(list(_slots(structure["origin"] if in_origin else structure)))
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = rng.choice(VALUES)
    write_container(path, structure, tensors, version)


def outcomes(folder, source, seeds, use):
    """Loading gives a model or a DataError. `use` loads a path, yields, and then uses the model."""
    path, counts = folder / "forged.nearkin", Counter()
    for seed in seeds:
        with warnings.catch_warnings(action="ignore"):
            forge(source, path, random.Random(seed))
            try:
                counts[_outcome(use(path))] += 1
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
    return counts


def _outcome(steps):
    try:
        next(steps)
    except nearkin.DataError:
        return "refused"
    try:
        next(steps, None)
    except ValueError as error:
        if not _is_clear(error):
            raise
        return "refused in use"
    return "loaded"


def _is_clear(error):
    """Whether nearkin itself worded it, as it does for a k above the number of rows, or scikit-learn did."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(frame.filename).is_relative_to(Path(nearkin.__file__).parent)
    return (ours and frame.line.startswith("raise ")) or "contains NaN" in str(error)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in [*make.recipes(), *FITS]:
            source, use = saved(Path(scratch), name)
            print(name, dict(outcomes(Path(scratch), source, range(int(sys.argv[1])), use)), flush=True)
