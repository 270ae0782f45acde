"""Explains predictions by the training rows that voted."""

from typing import Any

import numpy as np

from nearkin.learning.voting.contributions import list_votes
from nearkin.predictors.explanation import Explanation, Explanations
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.row_labels import row_labels_of, take_labels
from nearkin.predictors.validation import on_host


def explain(predictor: Predictor, X: Any) -> Explanations:
    """Give an `Explanation` for each row of X or, with None, for each training row."""
    rows, labels = predictor.read(on_host(X)), predictor.targets.row_labels
    predictor.encoder.warn_of_drift(rows)
    query = predictor.query(rows)
    predictions, votes = predictor.predict(query), list_votes(query, predictor.rule)
    comparisons = predictor.encoder.compare(
        query.index,
        predictor.training_rows if rows is None else rows,
        query.points(slice(None)),
        [each.rows for each in votes],
    )
    query_labels, numbers = labels if X is None else row_labels_of(X), np.arange(query.size)
    library = "pandas" if query_labels is not None else "polars"
    return Explanations(
        Explanation(
            prediction=prediction,
            **each._asdict(),
            **comparison._asdict(),
            targets=predictor.targets.y(each.rows),
            row_labels=each.rows if labels is None else take_labels(labels, each.rows),
            query_label=label,
            library=library,
            is_classification=predictor.targets.classes is not None,
        )
        for prediction, each, comparison, label in zip(
            predictions,
            votes,
            comparisons,
            numbers if query_labels is None else take_labels(query_labels, numbers),
            strict=True,
        )
    )
