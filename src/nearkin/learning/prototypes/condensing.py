"""Selects training rows as prototypes, by Wilson's editing and Hart's condensed nearest neighbour rule."""

import numpy as np

from nearkin.learning.prototypes.training import positions_by_number
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import VoteRule, vote
from nearkin.metrics import resolve_metric
from nearkin.search import build_index

SQUARED = resolve_metric("sqeuclidean")

_EDITING_K = 3
_GROWTH = 1 / 16  # Hart adds one row at a time. Growing by this share keeps a few more, but is far quicker.
_FEWEST_TESTED = 64


def edit(points: np.ndarray, labels: np.ndarray, threads: int) -> np.ndarray:
    """Wilson's editing: keep the rows that their neighbours classify correctly.

    A class that would vanish keeps all of its rows.
    """
    if len(points) <= _EDITING_K:
        return np.arange(len(points))
    hits = _answers(points, labels, None, _EDITING_K, threads) == labels
    return np.flatnonzero(hits | (np.bincount(labels, hits) == 0)[labels])


def condense(points: np.ndarray, labels: np.ndarray, random: np.random.Generator, threads: int) -> np.ndarray:
    """Hart's condensing: add misclassified rows to a subset until 1-NN on it gets all rows right.

    Equal rows of different classes are the exception, since they cannot all be right.
    """
    order = random.permutation(len(points))
    kept = order[np.unique(labels[order], return_index=True)[1]]
    is_kept = np.isin(np.arange(len(points)), kept)
    cursor = unchanged = 0
    while unchanged < len(points):  # until a whole round adds nothing
        count = min(len(points), max(_FEWEST_TESTED, len(kept), unchanged))
        tested = order[(cursor + np.arange(count)) % len(points)]
        answers = _answers(points[kept], labels[kept], points[tested], 1, threads)
        wrong = np.flatnonzero((answers != labels[tested]) & ~is_kept[tested])[: 1 + int(_GROWTH * len(kept))]
        is_kept[tested[wrong]] = True
        kept = np.append(kept, tested[wrong])
        cursor += wrong[-1] + 1 if len(wrong) else count
        unchanged = 0 if len(wrong) else unchanged + count
    return np.sort(kept)


def nearest_kept(points: np.ndarray, labels: np.ndarray, kept: np.ndarray, threads: int) -> np.ndarray:
    """For each row, the position in `kept` of the nearest kept row of its class."""
    nearest, classes = np.empty(len(points), np.intp), labels.max() + 1
    for rows, own in zip(
        positions_by_number(labels, classes), positions_by_number(labels[kept], classes), strict=True
    ):
        found = build_index(points[kept[own]], SQUARED, threads).nearest(points[rows], 1, threads)
        nearest[rows] = own[found.rows[:, 0]]
    return nearest


def _answers(
    points: np.ndarray, labels: np.ndarray, queries: np.ndarray | None, k: int, threads: int
) -> np.ndarray:
    encoded = EncodedTargets(labels[None], [np.ones(labels.max() + 1)])
    query = NeighborQuery(build_index(points, SQUARED, threads), encoded, queries, threads)
    return vote(query, VoteRule(k)).answers[0]
