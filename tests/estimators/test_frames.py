"""The short cut for small frames gives what scikit-learn's validation gives."""

import datetime
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin import NearestNeighbors

NUMBERS = pd.DataFrame({"a": [1, 5, 2], "b": [0.5, 2.5, 9.0]})
FRAMES = [
    NUMBERS,
    NUMBERS[["b", "a"]],
    NUMBERS[["a"]],
    NUMBERS[["a", "a"]],
    NUMBERS[:0],
    NUMBERS.set_axis([0, 1], axis=1),
    NUMBERS.set_axis(["a", 1], axis=1),
    NUMBERS.astype({"a": "Int64", "b": "Float32"}),
    NUMBERS.astype({"a": "uint8", "b": "float32"}),
    NUMBERS.astype({"a": bool}),
    NUMBERS.astype({"a": "category"}),
    NUMBERS.assign(a=[2**60, 1, 2]),
    NUMBERS.assign(a=["x", "y", "z"]),
    NUMBERS.assign(b=pd.array([1, None, 2], "Int64")),
    pl.DataFrame(NUMBERS.to_dict("list")),
    pl.DataFrame({"a": [True, False, True], "b": [1, None, 2]}),
    pl.DataFrame({"a": [datetime.date(2000, 1, day) for day in (1, 2, 9)], "b": [1.0, 2, 3]}),
]


def outcome(rows, queries):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model = NearestNeighbors(n_neighbors=2).fit(rows)
            result = (
                model.kneighbors(queries),
                getattr(model, "feature_names_in_", None),
                model.n_features_in_,
            )
        except (ValueError, TypeError) as error:
            result = type(error)
    return result, [str(warning.message) for warning in caught]


@pytest.mark.parametrize("frame", FRAMES)
def test_clean_frames_are_taken_as_scikit_learn_would_take_them(frame, monkeypatch):
    pairs = [(frame, frame), (NUMBERS, frame), (frame, NUMBERS), (NUMBERS.to_numpy(), frame)]
    quick = [outcome(*pair) for pair in pairs]
    monkeypatch.setattr("nearkin.predictors.validation._clean_matrix", lambda X: None)
    np.testing.assert_equal(quick, [outcome(*pair) for pair in pairs])
