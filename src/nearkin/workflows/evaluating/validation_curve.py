"""The validation curve: the error that each number of neighbours would have given."""

from typing import NamedTuple

import numpy as np

from nearkin.images.index import ImageIndex
from nearkin.learning.tuning.sweep import Sweep
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.workflows.evaluating.folds import Fold
from nearkin.workflows.evaluating.outcomes import Outcomes, sample_positions

_ROWS = 5000
_MOST_NEIGHBORS_IN_MEMORY = 2_000_000
_USUAL_LARGEST_K = 50
_STEPS = 60

Ks = tuple[int, ...]


class ValidationCurve(NamedTuple):
    ks: np.ndarray
    errors: dict[str, np.ndarray]  # for each k: on the "tested" rows, and perhaps on "left-out" training rows
    used: list[int]  # the k of each fold
    rows: int  # the number of test rows sampled


def validation_curve(outcomes: Outcomes) -> ValidationCurve | None:
    """None where there are too few training rows to vary k."""
    folds = outcomes.folds
    used = sorted({fold.predictor.rule.k or 1 for fold in folds})
    most = min(max(_USUAL_LARGEST_K, 2 * used[-1]), *map(_largest_k, folds))
    if most < 2:
        return None
    used = [k for k in used if k <= most]
    ks = tuple(sorted({*np.geomspace(1, most, _STEPS).round().astype(int).tolist(), *used}))
    count = max(1, min(_ROWS, _MOST_NEIGHBORS_IN_MEMORY // most))
    rows = sample_positions(len(outcomes), count)
    by_fold = outcomes.by_fold(rows)
    parts = [_losses(outcomes, it, it.query(data), outcomes.true[own], ks) for it, data, own in by_fold]
    lines = {"tested": np.concatenate(parts).mean(axis=0)}
    # A learned distance has seen the training rows, so leaving one out would flatter it.
    # So would the rest of a row's group.
    plain = folds[0].predictor.kind.name.startswith("KNeighbors")
    if len(folds) == 1 and plain and folds[0].predictor.targets.groups is None:
        fold, own = folds[0], sample_positions(len(folds[0].train), count)
        true = outcomes.encode(fold.train.take(own).y)
        lines["left-out"] = _losses(outcomes, fold, fold.predictor.query(None, own), true, ks).mean(axis=0)
    return ValidationCurve(np.array(ks), lines, used, len(rows))


def _largest_k(fold: Fold) -> int:
    index = fold.predictor.index
    return (min(index.shape[0], index.short_list) if isinstance(index, ImageIndex) else index.shape[0]) - 1


def _losses(outcomes: Outcomes, fold: Fold, query: NeighborQuery, true: np.ndarray, ks: Ks) -> np.ndarray:
    """The loss of each row under each k, from one search."""
    rule = fold.predictor.rule
    answers = Sweep(query, ks[-1], rule.tie_break).answers(ks, (rule.weighting,))[0]
    if outcomes.classifying:
        # Where only classes of weight zero are near, nobody votes, which counts as a mistake.
        classes = np.append(outcomes.encode(fold.model.classes), -1)
        answers = classes[np.nan_to_num(answers, nan=-1).astype(np.intp)]
    return outcomes.losses(true[:, None], answers)
