"""Says which columns make rows near."""

from importlib import import_module
from typing import Any

import numpy as np

from nearkin.predictors.explanation import far_columns, near_columns
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.row_labels import row_labels_of, take_labels
from nearkin.predictors.similarity.encoder import SimilarityEncoder
from nearkin.search import Neighbors

_OWN_COLUMNS = ("query", "row", "distance", "near_in", "far_in")


def explain_pairs(predictor: Predictor, X: Any, found: Neighbors) -> Any:
    """See `AutoNeighbors.explain`."""
    encoder, labels = predictor.encoder, predictor.targets.row_labels
    assert isinstance(encoder, SimilarityEncoder)
    pairs, used = found.filled(), encoder.used_columns
    rows, query_labels = (encoder.table, labels) if X is None else (predictor.read(X), row_labels_of(X))
    compared = list(encoder.compare(predictor.index, rows, None, np.split(pairs.rows, pairs.offsets[1:-1])))
    names = encoder.table.names
    own = (
        pairs.owners() if query_labels is None else take_labels(query_labels, pairs.owners()),
        pairs.rows if labels is None else take_labels(labels, pairs.rows),
        pairs.distances,
        [", ".join(near_columns(names, terms, it.usual_terms)) for it in compared for terms in it.terms],
        [", ".join(far_columns(names, terms)) for it in compared for terms in it.terms],
    )
    terms = np.concatenate([it.terms for it in compared])
    totals = terms.sum(axis=1, keepdims=True)
    shares = terms / np.where(totals > 0, totals, 1)
    columns = dict(zip(_OWN_COLUMNS, own, strict=True))
    columns |= {names[at] + " (input)" * (names[at] in _OWN_COLUMNS): shares[:, at] for at in used}
    return import_module("polars" if query_labels is None else "pandas").DataFrame(columns)
