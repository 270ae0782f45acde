"""Compares a graph with its model on some training rows, so that a graph that differs is never exported."""

import warnings
from typing import Any

import numpy as np

from nearkin.estimators.base import predictor_of
from nearkin.tables.diagnostics.warnings import ChangedInputWarning
from nearkin.tensorflow.inputs import AUTO

_ROWS = 32
_TOLERANCE = 1e-12


def require_agreement(model: Any, graph: Any) -> None:
    """Raise ValueError unless the graph gives the model's predictions and probabilities."""
    rows = _voting_rows(model)
    results = {name: tensor.numpy() for name, tensor in graph.predict(rows).items()}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        warnings.filterwarnings("ignore", category=ChangedInputWarning)
        predictions = model.predict(rows)
        probabilities = model.predict_proba(rows) if graph.classifying else []
    if not graph.classifying:
        errors = np.abs(results["predictions"] - predictions) / (
            np.abs(predictor_of(model).targets.encoded.values).max() or 1
        )
    else:
        exported = [results[graph.key("probabilities", output)] for output in range(len(graph.labels))]
        errors = np.abs(np.hstack(exported) - (probabilities if graph.flat else np.hstack(probabilities)))
        pairs = zip(predictions.ravel().tolist(), results["predictions"].ravel().tolist(), strict=True)
        differing = [(label.encode() if isinstance(label, str) else label) != held for label, held in pairs]
        errors = np.append(errors, differing)
    if not np.all(errors <= _TOLERANCE):
        raise ValueError(
            f"it predicts by a step that the graph lacks: their answers differ by {errors.max():.2g}."
        )


def _voting_rows(model: Any) -> np.ndarray:
    """Sample training rows of nonzero weight, so that each has at least one neighbour that votes."""
    predictor = predictor_of(model)
    encoded = predictor.targets.encoded
    weights = np.ones(encoded.size) if encoded.sample_weights is None else encoded.sample_weights
    for output in encoded.outputs if encoded.class_weights is not None else ():
        weights = weights * output.class_weights[output.values.astype(np.intp)]
    positions = np.flatnonzero(weights)
    positions = positions[:: len(positions) // _ROWS + 1]
    if type(model) not in AUTO:
        return predictor.training_rows[positions].astype(np.float64)
    unused = np.full(len(positions), np.nan)
    columns = predictor.training_rows.take(positions).columns
    rows = np.column_stack([each.astype(float) if each.dtype.kind in "biuf" else unused for each in columns])
    # Two more rows each lack every other column.
    return np.vstack([rows, np.where(np.arange(len(columns)) % 2 == [[0], [1]], np.nan, rows[0])])
