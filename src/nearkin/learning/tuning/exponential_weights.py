"""Chooses k and the bandwidth of exponential weights, for a metric that was learned with such weights.

The loss is the leave-one-out squared error or, for classes, the Brier score. It is far less noisy than
accuracy, so a few rows and a few candidates are enough.
"""

import math

import numpy as np

from nearkin.learning.tuning.leave_one_out import Choice, results_table
from nearkin.learning.tuning.sweep import Sweep
from nearkin.learning.voting.counting import PEAKED, POWER
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.local_linear import CENTRED
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import VoteRule, Weighting
from nearkin.search.index import TIE_BAND, Index

_KS = (16, 32, 64, 128)  # far rows get little weight anyway, so k matters little
_BANDWIDTHS, _FIRST_BANDWIDTH = (0.25, 0.4, 0.6, 0.8, 1.1, 1.6, 3.0), 0.8
# An ensemble's centred vote does best when it is smoother than one member's best plain vote.
_ENSEMBLE_K, _ENSEMBLE_WIDENING = 256, 1.25
_TOLERANCE = 0.002  # a relative loss this much above the least is worth a smaller k
# The metric was learned with a bandwidth of 1. Another costs this many rows' losses, times log(bandwidth)².
_BANDWIDTH_PENALTY = 10
_SHARPENING = 1.25  # brings confidence nearest to accuracy on simulated singletons of 2 to 128 columns


def typical_weight(sample_weights: np.ndarray) -> float:
    """The mean of the weights above 0, without the largest, which may outweigh all the rest."""
    counted = np.sort(sample_weights[sample_weights > 0])
    return float(counted[: max(1, len(counted) - 1)].mean())


def candidate_ks(left_out: NeighborQuery, k: int | None, unit: float, members: int = 1) -> list[int]:
    """The values of k to try, if any. `unit` is the typical weight of a row with its duplicates."""
    most = math.floor(left_out.encoded.weight_without_one(left_out.groups) * (1 + TIE_BAND))
    counts = (*_KS, _ENSEMBLE_K) if members > 1 else _KS
    ks = {k} if k else {min(most, math.ceil(rows * unit)) for rows in counts}
    return sorted(each for each in ks if 1 <= each <= most)


def choose_exponential_rule(
    sweep: Sweep, ks: list[int], weights: np.ndarray | None, distinct_rows: int
) -> Choice:
    """Find the best bandwidth at the largest k, then the least k that is as good, then refine.

    `weights` are those of the left-out rows in the loss. Bandwidths are searched by stepping through
    _BANDWIDTHS for as long as the loss falls.
    """
    losses: dict[VoteRule, float] = {}

    def rule(k: int, step: int) -> VoteRule:
        return VoteRule(k, Weighting("exponential", _BANDWIDTHS[step]), sweep.tie_break)

    def loss(k: int, step: int) -> float:
        if (tried := rule(k, step)) not in losses:
            losses[tried] = np.average(_squared_errors(sweep, tried), weights=weights)
        return losses[tried] * (1 + _BANDWIDTH_PENALTY * math.log(_BANDWIDTHS[step]) ** 2 / distinct_rows)

    def descend(k: int, step: int) -> int:
        for direction in (1, -1):
            while 0 <= step + direction < len(_BANDWIDTHS) and loss(k, step + direction) < loss(k, step):
                step += direction
        return step

    step = descend(ks[-1], _BANDWIDTHS.index(_FIRST_BANDWIDTH))
    enough = min(loss(k, step) for k in ks) * (1 + _TOLERANCE)
    k = next(k for k in ks if loss(k, step) <= enough)
    best = rule(k, descend(k, step))
    return Choice(best, -losses[best], results_table(list(losses), -np.array(list(losses.values()))))


def rule_for_singletons(left_out: NeighborQuery, ks: list[int], tie_break: str, by_power: bool) -> Choice:
    """Give a rule for classes of one row, which leave-one-out can never get right, and so cannot score.

    It does show the distances to wrong classes. Their density grows as exp(distance / s), where s is the
    mean gap between the nearest two. So a bandwidth of s makes each share roughly a probability.
    `by_power` does the same with the logarithm of the distance. That is better, since a query's noise is
    unknown: the farther it lies from all rows, the less a gap between two of them says.
    """
    gap = Sweep(left_out, ks[0], tie_break).spacing(2, by_power) / math.log(2)  # the mean, from the median
    weighting = Weighting(POWER, gap / _SHARPENING) if by_power else Weighting("exponential", gap)
    rule = VoteRule(ks[-1], weighting, tie_break)
    return Choice(rule, math.nan, results_table([], np.empty(0)))


def with_centred_weights(rule: VoteRule, ks: list[int], members: int) -> VoteRule:
    """Switch to local linear weights, and to the next of `ks`: a slope needs more rows than a mean."""
    bandwidth = (rule.weighting.bandwidth or 1) * (_ENSEMBLE_WIDENING if members > 1 else 1)
    weighting = Weighting(CENTRED[rule.weighting.name], bandwidth, members)
    return rule._replace(k=next((k for k in ks if k > (rule.k or 0)), rule.k), weighting=weighting)


def peak_for_duplicates(
    index: Index, encoded: EncodedTargets, own: np.ndarray, rule: VoteRule, threads: int
) -> VoteRule:
    """Switch to PEAKED weights, if that clearly helps those of the rows `own` that have duplicates.

    A table with repeated rows will meet repeats among its queries too. Other queries' answers do not change.
    """
    own = own[index.nearest_others(1, threads, own).distances[:, 0] == 0]
    if len(own) < 2:
        return rule
    sweep = Sweep(NeighborQuery(index, encoded, None, threads, own), rule.k or 1, rule.tie_break)
    peaked = rule._replace(weighting=rule.weighting._replace(name=PEAKED))
    gains = _squared_errors(sweep, rule) - _squared_errors(sweep, peaked)
    standard_error = gains.std(ddof=1) / math.sqrt(len(own))
    return peaked if gains.mean() > 2 * standard_error else rule


def _squared_errors(sweep: Sweep, rule: VoteRule) -> np.ndarray:
    """Each left-out row's squared error or, for classes, its Brier score."""
    encoded, k = sweep.query.encoded, rule.k or 1
    truth = encoded.values[0, sweep.query.own]
    if encoded.class_weights is None:
        return (sweep.answers((k,), (rule.weighting,))[0, :, 0] - truth) ** 2
    return sweep.class_shares(k, rule.weighting).brier_scores()
