"""Model files with one value changed and a valid checksum. For a long run: python -m tests.io.forging 300"""

import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import nearkin
from nearkin.persistence.container import FAULTS, read_container, write_container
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
]


def _slots(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        if key not in ("cv_results_", "array"):
            yield node, key
            if isinstance(child, dict | list):
                yield from _slots(child)


def forge(source, path, rng):
    version, structure, tensors = read_container(source)
    if rng.random() < 0.5:
        name = rng.choice(sorted(tensors))
        tensors[name] = np.array(rng.choice(ARRAYS)(np.atleast_1d(tensors[name]) * 1), order="C")
    else:
        parent, key = rng.choice(list(_slots(structure)))
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = rng.choice(VALUES)
    write_container(path, structure, tensors, version)


def outcomes(folder, source, seeds, form=None):
    """Loading gives a model or a DataError. With the `form` of its rows, the model is then used."""
    path, counts = folder / "forged.nearkin", Counter()
    for seed in seeds:
        forge(source, path, random.Random(seed))
        with warnings.catch_warnings(action="ignore"):
            try:
                model = nearkin.load(path)
            except nearkin.DataError:
                counts["refused"] += 1
                continue
            try:
                if form:
                    make.answers(model, form)
                counts["loaded"] += 1
            except FAULTS as error:
                counts["refused in use" if _is_clear(error) else f"{error!r} at seed {seed}"] += 1
    return counts


def _is_clear(error):
    """Whether nearkin itself worded it, as it does for a k above the number of rows."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(frame.filename).is_relative_to(Path(nearkin.__file__).parent)
    return ours and frame.line.startswith("raise ValueError")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in make.recipes():
            model, form = make.fitted(name)
            nearkin.save(model, source := Path(scratch, name))
            print(name, dict(outcomes(Path(scratch), source, range(int(sys.argv[1])), form)), flush=True)
