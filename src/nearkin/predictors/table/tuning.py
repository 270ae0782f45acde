"""Chooses and calibrates the vote of an Auto estimator, by leave-one-out."""

import numpy as np

from nearkin.learning.calibration.intervals import calibrate, require_squarable
from nearkin.learning.calibration.probabilities import fit_temperature
from nearkin.learning.robust import winsorised
from nearkin.learning.tuning.exponential_weights import (
    candidate_ks,
    choose_exponential_rule,
    peak_for_duplicates,
    rule_for_singletons,
    typical_weight,
    with_centred_weights,
)
from nearkin.learning.tuning.leave_one_out import choose_rule, scored_rows
from nearkin.learning.tuning.scoring import Scorer
from nearkin.learning.tuning.sweep import Sweep
from nearkin.learning.voting.counting import PEAKED
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.local_linear import CENTRED
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import Weighting
from nearkin.predictors.params import Params
from nearkin.predictors.targets import Targets
from nearkin.predictors.vote import FittedVote, scorer_for
from nearkin.runtime.threads import thread_count
from nearkin.search import Index
from nearkin.tables.encoding.fitting import LearningSample

_EXPONENTIAL = {PEAKED, *CENTRED, *CENTRED.values()}  # all take the bandwidth of plain exponential weights
# Rows to score, unless a tenth of the table is more. Regression errors are noisier than Brier scores.
_SCORED_FOR_CLASSES, _SCORED_FOR_VALUES = 1000, 2000


def tune_vote(
    params: Params, index: Index, targets: Targets, sample: LearningSample, as_learned: bool, members: int = 1
) -> FittedVote:
    """Choose k and the weighting, then calibrate the probabilities or the intervals.

    `index` is cross-fitted if the metric was learned. `as_learned` says that it has the distance that metric
    learning optimised, so exponential weights suit it and only their bandwidth needs tuning. Centred
    weights then combine an ensemble of this many `members`.
    """
    encoded, threads, classifying = targets.encoded, thread_count(params.n_jobs), targets.classes is not None
    if not classifying:
        require_squarable(encoded.values)
        if params.scoring is None:  # one wild target would decide every choice
            clipped = winsorised(encoded.values, encoded.values[0, sample.rows])
            encoded = EncodedTargets(clipped, None, encoded.sample_weights)
    fewest = _SCORED_FOR_CLASSES if classifying else _SCORED_FOR_VALUES
    own, weights = scored_rows(encoded, Scorer(), max(sample.distinct_rows // 10, fewest))
    left_out = NeighborQuery(index, encoded, None, threads, own, sample.left_out_together)
    distinct_rows, sweep = len(np.unique(sample.duplicate_ids[own])), None

    exponential = isinstance(params.weights, str) and params.weights in _EXPONENTIAL
    tunes_bandwidth = (exponential or params.weights == "auto") and params.scoring is None
    unit = typical_weight(sample.sample_weights)
    ks = candidate_ks(left_out, params.given_k, unit)
    mostly_singletons = 2 * sample.singletons > sample.distinct_rows
    if tunes_bandwidth and ks and mostly_singletons:
        rule, score, results = rule_for_singletons(left_out, ks, params.tie_break, not exponential)
    elif tunes_bandwidth and ks and as_learned:
        sweep = Sweep(left_out, ks[-1], params.tie_break)
        rule, score, results = choose_exponential_rule(sweep, ks, weights, distinct_rows)
        if params.weights == "auto" and sample.groups is None and sample.left_out_together is not None:
            rule = peak_for_duplicates(index, encoded, own, rule, threads)
        if params.weights in ("auto", *CENTRED.values()):
            rule = with_centred_weights(rule, candidate_ks(left_out, params.given_k, unit, members), members)
    else:
        weighting = Weighting("exponential" if exponential else params.weights)
        rule, score, results = choose_rule(
            index,
            encoded,
            scorer_for(params, targets),
            k=params.given_k,
            weighting=None if params.weights == "auto" else weighting,
            tie_break=params.tie_break,
            threads=threads,
            groups=left_out.groups,
        )
    if exponential:
        rule = rule._replace(weighting=rule.weighting._replace(name=params.weights))

    vote, k = FittedVote(rule.k, rule.weighting, score, results), rule.k or 1
    if np.isnan(score) or mostly_singletons:  # left-out rows say nothing about new ones
        return vote
    if not classifying:
        return vote._replace(
            calibration=(rule, calibrate(index, targets.encoded, rule, threads, left_out.groups))
        )
    if sweep is None or k > ks[-1]:
        sweep = Sweep(left_out, k, params.tie_break)
    shares = sweep.class_shares(k, rule.weighting)
    return vote._replace(temperature=fit_temperature(shares, weights, distinct_rows))
