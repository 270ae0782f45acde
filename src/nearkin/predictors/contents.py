"""What a predictor holds of its training data, and which other rows are duplicates of it."""

from typing import Any

import numpy as np

from nearkin.predictors.predictor import Predictor
from nearkin.tables.columns import Table
from nearkin.tables.diagnostics.overlap import number_rows, number_table_rows


def has_prototypes(predictor: Predictor) -> bool:
    """Whether it keeps prototypes in place of its training rows."""
    return predictor.kind.family == "prototypes"


def embeds_pictures(predictor: Predictor) -> bool:
    """Whether it keeps the embeddings of pictures in place of their pixels."""
    return getattr(predictor.encoder, "picture_model", None) is not None


def stored_table(predictor: Predictor) -> Table | None:
    """The training rows of a model that takes raw tables. None for other models."""
    return predictor.training_rows if predictor.kind.family == "table" else None


def stored_images(predictor: Predictor) -> np.ndarray | None:
    """The training images or prototypes of a model that takes images as such. None for other models."""
    attributes = predictor.attributes()
    kept = attributes.get("images_", attributes.get("prototypes_"))
    return kept if kept is not None and kept.ndim > 2 else None


def class_sizes(predictor: Predictor, *, weighted: bool) -> np.ndarray:
    """Count the stored rows of each class or, if `weighted`, the training rows that they stand for."""
    targets = predictor.targets
    numbers = targets.encoded.values[0].astype(np.intp)
    return np.bincount(numbers, _row_weights(predictor) if weighted else None, len(targets.public_classes))


def mean_target(predictor: Predictor) -> float:
    """The weighted mean of a regressor's training targets."""
    return float(np.average(predictor.targets.y().ravel(), weights=_row_weights(predictor)))


def _row_weights(predictor: Predictor) -> np.ndarray | None:
    return predictor.findings.get("prototype_counts_", predictor.targets.sample_weights)


def duplicates_of_training_rows(predictor: Predictor, X: Any) -> np.ndarray:
    """Mark the rows of X whose features equal a training row's. Prototypes have no duplicates."""
    if has_prototypes(predictor):
        return np.zeros(len(X), bool)
    stored, given = _number_rows(predictor, predictor.read(X))
    return np.isin(given, stored)


def number_equal_rows(predictor: Predictor, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Number the training rows and the rows of X, so that equal rows share a number."""
    encoder: Any = predictor.encoder
    return _number_rows(predictor, encoder.read_new(X, predictor))


def _number_rows(predictor: Predictor, rows: Any) -> tuple[np.ndarray, np.ndarray]:
    encoder: Any = predictor.encoder
    if table := stored_table(predictor):
        return number_table_rows(table, rows, encoder.used_columns)
    return number_rows(predictor.training_rows, rows)
