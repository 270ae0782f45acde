"""Chooses k and the bandwidth for distances that were learned for exponential weights.

The score is minus the squared error of left-out votes, or of their shares where there are classes. It is far
steadier than accuracy, so a few rows and a few candidates are enough.
"""

import math

import numpy as np

from nearkin.learning.tuning.leave_one_out import Choice, results_table
from nearkin.learning.tuning.sweep import Sweep
from nearkin.learning.voting.counting import PEAKED
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.local_linear import CENTRED
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import VoteRule, Weighting
from nearkin.search.index import TIE_BAND, Index

_KS = (16, 32, 64, 128)  # the weights fade by themselves, so k matters little
_BANDWIDTHS, _FIRST_BANDWIDTH = (0.25, 0.4, 0.6, 0.8, 1.1, 1.6, 3.0), 0.8
_NEAR_ENOUGH = 0.002  # a loss this much above the least is worth the shorter list of neighbours
_PRIOR = 10  # rows' losses that a bandwidth costs for being e times that of learning, or an e-th of it


def typical_weight(sample_weights: np.ndarray) -> float:
    """The mean of those above 0, without the greatest, which may outweigh all the rest."""
    counted = np.sort(sample_weights[sample_weights > 0])
    return float(counted[: max(1, len(counted) - 1)].mean())


def smooth_ks(left_out: NeighborQuery, k: int | None, unit: float) -> list[int]:
    """The values of k to try, if any can be filled. A row with its copies usually fills `unit` places."""
    most = math.floor(left_out.encoded.weight_without_one(left_out.groups) * (1 + TIE_BAND))
    ks = {k} if k else {min(most, math.ceil(rows * unit)) for rows in _KS}
    return sorted(each for each in ks if 1 <= each <= most)


def choose_smooth_rule(sweep: Sweep, ks: list[int], weights: np.ndarray | None, cases: int) -> Choice:
    """Walk to the best bandwidth, take the least of `ks` that will do, and walk on. Copies are one case."""
    losses: dict[VoteRule, float] = {}

    def rule(k: int, step: int) -> VoteRule:
        return VoteRule(k, Weighting("exponential", _BANDWIDTHS[step]), sweep.tie_break)

    def loss(k: int, step: int) -> float:
        if (tried := rule(k, step)) not in losses:
            losses[tried] = np.average(_squared_errors(sweep, tried), weights=weights)
        return losses[tried] * (1 + _PRIOR * math.log(_BANDWIDTHS[step]) ** 2 / cases)

    def walk(k: int, step: int) -> int:
        for way in (1, -1):
            while 0 <= step + way < len(_BANDWIDTHS) and loss(k, step + way) < loss(k, step):
                step += way
        return step

    step = walk(ks[-1], _BANDWIDTHS.index(_FIRST_BANDWIDTH))
    enough = min(loss(k, step) for k in ks) * (1 + _NEAR_ENOUGH)
    k = next(k for k in ks if loss(k, step) <= enough)
    best = rule(k, walk(k, step))
    return Choice(best, -losses[best], results_table(list(losses), -np.array(list(losses.values()))))


def centred(rule: VoteRule, ks: list[int]) -> VoteRule:
    """Take the next of `ks` too, since a slope needs more rows than a mean does."""
    weighting = rule.weighting._replace(name=CENTRED[rule.weighting.name])
    return rule._replace(k=next((k for k in ks if k > (rule.k or 0)), rule.k), weighting=weighting)


def peak_for_duplicates(
    index: Index, encoded: EncodedTargets, own: np.ndarray, rule: VoteRule, threads: int
) -> VoteRule:
    """Let equal rows outvote the rest, if that clearly helps those of the rows `own` that have twins.

    A table that repeats its rows will meet repeats among its queries too. No other answer changes.
    """
    own = own[index.nearest_others(1, threads, own).distances[:, 0] == 0]
    if len(own) < 2:
        return rule
    sweep = Sweep(NeighborQuery(index, encoded, None, threads, own), rule.k or 1, rule.tie_break)
    peaked = rule._replace(weighting=rule.weighting._replace(name=PEAKED))
    gains = _squared_errors(sweep, rule) - _squared_errors(sweep, peaked)
    return peaked if gains.mean() > 2 * gains.std(ddof=1) / math.sqrt(len(own)) else rule


def _squared_errors(sweep: Sweep, rule: VoteRule) -> np.ndarray:
    """For each left-out row: of its prediction, or summed over its probabilities."""
    encoded, k = sweep.query.encoded, rule.k or 1
    truth = encoded.values[0, sweep.query.own]
    if encoded.class_weights is None:
        return (sweep.answers((k,), (rule.weighting,))[0, :, 0] - truth) ** 2
    return sweep.class_shares(k, rule.weighting).brier_scores()
