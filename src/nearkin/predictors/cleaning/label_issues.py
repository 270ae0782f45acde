"""Finds the targets that a row's neighbours contradict, under a distance that was learned without the row."""

from typing import NamedTuple

import numpy as np

from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.predictors.predictor import Predictor
from nearkin.runtime.threads import spans

_NEIGHBORS = 20
_BATCH_PROBABILITIES = 4_000_000
# A label's support is its probability, over the median one in its class. The threshold lies between these.
_LOWEST_THRESHOLD, _HIGHEST_THRESHOLD = 0.03, 0.3
_MOST_LONE_CLASSES = 0.005  # of the rows. A few classes of one row are misspellings; many are a long tail
_FENCE = 5  # how far beyond the scores' 90th percentile a number is wrong, in steps from their median to that


class LabelIssues(NamedTuple):
    """`scores` has an entry for each training row, and the others for each flagged one."""

    scores: np.ndarray  # higher is worse
    rows: np.ndarray  # the flagged ones, worst first
    examples: np.ndarray  # a row that has the likelier target
    neighbors: np.ndarray  # (flagged, at most 20), nearest first


def find_label_issues(predictor: Predictor) -> LabelIssues:
    """Judge the training rows of an Auto model. It needs at least two."""
    query, k = predictor.query(None), min(_NEIGHBORS, predictor.size - 1)
    if predictor.targets.classes is None:
        neighbors = query.index.nearest_others(k, query.threads).rows
        scores, is_flagged, examples = _judge_numbers(query.encoded.values[0], neighbors)
    else:
        scores, is_flagged, examples = _judge_classes(predictor, query)
    rows = np.flatnonzero(is_flagged)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    evidence = query.index.nearest_others(k, query.threads, rows).rows if len(rows) else np.empty((0, k), int)
    return LabelIssues(scores, rows, examples[rows], evidence)


def _judge_numbers(values: np.ndarray, neighbors: np.ndarray) -> tuple[np.ndarray, ...]:
    """The score is the gap to the neighbours' median, over their spread. Other errors move neither much."""
    around = values[neighbors]
    low, middle, high = np.quantile(around, [0.1, 0.5, 0.9], axis=1, method="nearest")
    spreads = high - low
    # Neighbours may agree by chance, so each spread gets a part of the typical one.
    floor = spreads.clip(max=np.quantile(spreads, 0.95)).mean() / 4 or values.std() or 1.0
    scores = np.abs(values - middle) / (spreads + floor)
    median, upper = np.quantile(scores, [0.5, 0.9])
    examples = neighbors[np.arange(len(values)), (around == middle[:, None]).argmax(axis=1)]
    return scores, scores > max(upper + _FENCE * (upper - median), 1), examples


def _judge_classes(predictor: Predictor, query: NeighborQuery) -> tuple[np.ndarray, ...]:
    """The score is the probability of all other classes."""
    given = query.encoded.values[0].astype(np.intp)
    _, examples, sizes = np.unique(given, return_index=True, return_counts=True)
    own, likeliest = np.empty(len(given)), np.empty_like(given)
    for span in spans(len(given), max(1, _BATCH_PROBABILITIES // len(sizes))):
        batch = NeighborQuery(query.index, query.encoded, None, query.threads, np.arange(len(given))[span])
        probabilities = predictor.predict_proba(batch)
        own[span] = probabilities[np.arange(batch.size), given[span]]
        likeliest[span] = probabilities.argmax(axis=1)
    # A rare or hard class has low probabilities throughout, which says nothing against any one of its rows.
    medians = own[np.lexsort([own, given])][sizes.cumsum() - (sizes + 1) // 2]
    support = np.divide(own, medians[given], out=np.ones(len(own)), where=medians[given] > 0)
    is_flagged = support < _threshold(support, len(sizes))
    if (is_lone := sizes[given] == 1).sum() <= max(1, _MOST_LONE_CLASSES * len(given)):
        is_flagged |= is_lone
    return 1 - own, is_flagged & (likeliest != given), examples[likeliest]


def _threshold(support: np.ndarray, classes: int) -> float:
    """Where classes overlap, low support thins out steadily. Wrong labels pile up below a gap instead.

    So the threshold rises only if far more rows lie below it than up to twice as high.
    """
    limits = np.geomspace(_LOWEST_THRESHOLD / max(classes - 1, 1), _HIGHEST_THRESHOLD, 20)
    below, below_twice = np.sort(support).searchsorted([limits, 2 * limits])
    excess = below - below[0] - 2 * (below_twice - below) - 2 * np.sqrt(below_twice)  # less 2 standard errors
    return float(limits[excess.argmax() if excess.max() > 0 else 0])
