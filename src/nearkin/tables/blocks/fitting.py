"""Learns the axes of texts and vectors: a linear model's scores for the target, and some principal axes.

This is stacking. A training row gets its scores from a model that was fitted without it, so its own target
cannot flatter the metric, the tuning or the calibration. A query gets the mean of the folds' models.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.learning.linear_scores import fit_linear
from nearkin.learning.robust import standardised, winsorised
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.runtime.arrays import evenly_spaced
from nearkin.runtime.threads import one_blas_thread, run_tasks
from nearkin.tables.blocks.block import FEWEST_TEXTS, Block, KnownValues
from nearkin.tables.blocks.ngrams import learn_ngrams
from nearkin.tables.columns import Table, is_missing
from nearkin.tables.duplicates import number_values
from nearkin.tables.encoding.features import knot_positions, plain_features
from nearkin.tables.encoding.fitting import LearningSample

_MOST_FOLDS, _FEWEST_FOLDS, _MANY_ROWS = 10, 5, 20_000  # more folds gain a little, and cost much on many rows
_MOST_SCORES = 96  # more classes than this get random codes of this length
_TEXT_AXES, _VECTOR_AXES = 8, 16  # principal axes, which keep neighbours alike in what no linear score sees
_MOST_NGRAMS, _MOST_WEIGHTS = 1 << 18, 1 << 23
_MOST_CHARACTERS = 30_000_000  # to learn from, which bounds the memory where texts are long
_PRINCIPAL_ROWS = 5000
_COSTS = (0.01, 0.04, 0.15, 0.6, 2.5)
# A text is left out unless its scores follow the target: significantly, or with this size of effect.
_SIGNIFICANT_Z, _LEAST_EFFECT = 3.0, 0.25


class _Problem(NamedTuple):
    """What the linear model is to predict, for the rows that it learns from."""

    codes: np.ndarray  # (rows, scores): -1 or 1 for classes, or else standardised values
    is_classes: bool
    sample_weights: np.ndarray
    folds: np.ndarray
    others: sparse.csr_array  # the table's ordinary columns, so that the scores tell what those do not


def plain_block(block: Block, table: Table) -> Block:
    """Prepare a block whose axes do not depend on the target."""
    values = block.values(table)
    if not len(values := values[~is_missing(values)]):
        return _without_axes(block, 0)[0]
    if (vectors := block.vectors(values[:1])) is not None:
        return block._replace(centre=np.zeros(vectors.shape[1]))
    return block._replace(ngrams=learn_ngrams(values))


def learn_block(
    block: Block,
    table: Table,
    others: list[int],
    encoded: EncodedTargets,
    sample: LearningSample,
    random: np.random.Generator,
    threads: int,
) -> tuple[Block, np.ndarray]:
    """Give the fitted block and the axes of all training rows. `others` are the ordinary columns."""
    values = block.values(table)
    chosen = _within_budget(values[sample.rows], random)
    rows = sample.rows[chosen]
    if not len(rows):
        return _without_axes(block, len(values))
    block = _with_features(block, values[rows], encoded)
    features = block.features(values[rows])
    groups = number_values(values[rows]) if sample.groups is None else sample.groups[rows]
    problem = _problem(table.take(rows), others, encoded, rows, sample.sample_weights[chosen], groups, random)
    weights, offsets, scores, is_useful = _cross_fit(features, problem, random, threads)
    if not is_useful and values.ndim == 1 and others:
        return _without_axes(block, len(values))
    principal = _principal_axes(features, _TEXT_AXES if values.ndim == 1 else _VECTOR_AXES, random)
    block = block._replace(
        weights=np.hstack([weights, principal]), offsets=np.pad(offsets, (0, principal.shape[1]))
    )
    own = np.hstack([scores, features @ principal])
    del features
    axes, rest = np.empty((len(values), own.shape[1]), np.float32), np.ones(len(values), bool)
    axes[rows], rest[rows] = own, False
    axes[rest] = KnownValues(block, values[rows], own).axes(values[rest])
    return block, axes


def _without_axes(block: Block, rows: int) -> tuple[Block, np.ndarray]:
    axes = np.empty((rows, 0), np.float32)
    return Block(block.columns, model=block.model, weights=np.empty((0, 0)), offsets=np.empty(0)), axes


def _within_budget(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The positions of the values to learn from: all that are not missing, unless texts are very long."""
    known = np.flatnonzero(~is_missing(values))
    if values.ndim == 2:
        return known
    known = random.permutation(known)
    before = np.cumsum([0, *map(len, values[known])])[:-1]
    return np.sort(known[before < _MOST_CHARACTERS])


def _with_features(block: Block, values: np.ndarray, encoded: EncodedTargets) -> Block:
    if values.ndim == 1:
        scores = 1 if encoded.class_weights is None else min(len(encoded.class_weights[0]), _MOST_SCORES)
        most = min(_MOST_NGRAMS, _MOST_WEIGHTS // scores)
        distinct = list(dict.fromkeys(values.tolist()))
        block = block._replace(ngrams=learn_ngrams(distinct, fewest_texts=FEWEST_TEXTS, most_columns=most))
    if (vectors := block.vectors(values)) is None:
        return block
    centre = np.nansum(vectors, axis=0, dtype=np.float64) / np.maximum((vectors == vectors).sum(axis=0), 1)
    spread = np.median(np.linalg.norm(np.nan_to_num(vectors - centre), axis=1))
    return block._replace(centre=centre, spread=float(spread) or 1.0)


def _problem(
    table: Table,
    others: list[int],
    encoded: EncodedTargets,
    rows: np.ndarray,
    sample_weights: np.ndarray,
    groups: np.ndarray,
    random: np.random.Generator,
) -> _Problem:
    """Rows with the same number in `groups`, such as equal texts, share a fold."""
    targets = encoded.values[0, rows]
    if encoded.class_weights is None:
        targets = winsorised(targets, targets)
        codes = standardised(targets)[:, None]
    else:
        classes = len(encoded.class_weights[0])
        sample_weights = sample_weights * encoded.class_weights[0][targets.astype(np.intp)]
        if classes > _MOST_SCORES:
            of_classes = np.where(random.random((classes, _MOST_SCORES)) < 0.1, 1, -1)
        else:
            of_classes = 2 * np.eye(classes)[:, int(classes == 2) :] - 1
        codes = of_classes.astype(np.float32)[targets.astype(np.intp)]
    firsts, groups = np.unique(groups, return_index=True, return_inverse=True)[1:]
    folds, count = np.empty(len(firsts), np.intp), _MOST_FOLDS if len(rows) < _MANY_ROWS else _FEWEST_FOLDS
    folds[np.lexsort((random.random(len(firsts)), targets[firsts]))] = np.arange(len(firsts)) % count
    weights = sample_weights / sample_weights.mean()
    return _Problem(
        codes, encoded.class_weights is not None, weights, folds[groups], _indicators(table, others)
    )


def _indicators(table: Table, columns: list[int]) -> sparse.csr_array:
    """A constant, then a piecewise linear basis for each number and a one-hot code for each category."""
    features = [it for it in plain_features(table, columns) if len(it.knots) > 1]
    positions = knot_positions(features, table) + 1
    below = positions.astype(np.int32)
    ones = np.ones((len(positions), 1))
    values = np.hstack([ones, 1 - (positions - below), positions - below]).astype(np.float32)
    where = np.hstack([np.zeros_like(ones, np.int32), below, below + 1])
    starts = np.arange(0, values.size + 1, values.shape[1])
    matrix = sparse.csr_array((values.ravel() / np.float32(len(features) + 1) ** 0.25, where.ravel(), starts))
    matrix.eliminate_zeros()
    return matrix


def _cross_fit(
    features: sparse.csr_array, problem: _Problem, random: np.random.Generator, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Give the folds' mean weights and offsets, the out-of-fold scores, and whether those are useful."""
    joint, width = sparse.hstack([features, problem.others], "csr"), features.shape[1]
    folds = range(problem.folds.max() + 1)
    cost, randoms = _choose_cost(joint, problem, random), random.spawn(len(folds))
    fitted: dict[int, np.ndarray] = {}

    def fit(fold: int) -> None:
        costs = cost * problem.sample_weights * (problem.folds != fold)
        fitted[fold] = fit_linear(joint, problem.codes, costs, problem.is_classes, randoms[fold])

    run_tasks(fit, folds, threads)
    usual_others = np.asarray(problem.others.mean(axis=0), np.float32)
    scores, residuals = np.empty(problem.codes.shape, np.float32), np.empty(problem.codes.shape, np.float32)
    for fold, weights in fitted.items():
        rows = np.flatnonzero(problem.folds == fold)
        scores[rows] = features[rows] @ weights[:width] + usual_others @ weights[width:]
        residuals[rows] = problem.codes[rows] - problem.others[rows] @ weights[width:]
    mean = sum((fitted[fold] for fold in folds[1:]), fitted[0]) / np.float32(len(folds))
    agreement = ((scores - scores.mean(axis=0)) * (residuals - residuals.mean(axis=0))).sum(axis=1)
    z = agreement.sum() / (np.linalg.norm(agreement) or 1)
    is_useful = z > min(_SIGNIFICANT_Z, _LEAST_EFFECT * len(scores) ** 0.5)
    return mean[:width], usual_others @ mean[width:], scores, bool(is_useful)


def _choose_cost(features: sparse.csr_array, problem: _Problem, random: np.random.Generator) -> float:
    """Weaken the regularisation for as long as that lowers the loss on some held-out folds."""
    is_held = problem.folds % 3 == 0
    held, codes, best = features[is_held], problem.codes[is_held], (np.inf, _COSTS[0])
    for cost in _COSTS:
        weights = fit_linear(
            features, problem.codes, cost * problem.sample_weights * ~is_held, problem.is_classes, random
        )
        errors = np.maximum(1 - codes * (held @ weights), 0) if problem.is_classes else codes - held @ weights
        if (loss := problem.sample_weights[is_held] @ np.square(errors).sum(axis=1)) >= best[0]:
            break
        best = loss, cost
    return best[1]


def _principal_axes(features: sparse.csr_array, count: int, random: np.random.Generator) -> np.ndarray:
    """Give (features, axes) directions, by a randomised SVD. A short vector keeps its own dimensions."""
    if features.shape[1] <= count:
        return np.eye(features.shape[1], dtype=np.float32)
    some = features[evenly_spaced(features.shape[0], _PRINCIPAL_ROWS)]
    basis = random.standard_normal((some.shape[0], 2 * count), np.float32)
    with one_blas_thread():
        for _ in range(3):
            basis = some @ (some.T @ basis)
            basis = np.linalg.qr(basis - basis.mean(axis=0))[0]
        return np.linalg.svd(some.T @ basis, full_matrices=False)[0][:, :count]
