"""Chooses k and the weighting by leave-one-out cross-validation, counting all candidates from one search."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.learning.tuning.scoring import Scorer
from nearkin.learning.tuning.sweep import Sweep
from nearkin.learning.voting.counting import WEIGHTINGS
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import VoteRule, Weighting
from nearkin.search.index import TIE_BAND, Index

_SCORED_ROWS = 10_000  # an accuracy of 95% is then known to 0.2 points, and a difference of two more closely
_FEWEST_OF_A_CLASS = 50  # rows in a sample, so that a per-class score can see a rare class
# The largest k of each stage. The next stage is tried only if the best k is above half of this one's limit.
_K_LIMITS = (20, 60, 180, 540)
_EVERY_K_UP_TO = 40  # beyond it, steps of 5%
_SPACING_RANK = 10  # bandwidths are multiples of `Sweep.spacing` at this rank
# The multiples to try if all weightings compete, and if exponential weights were asked for.
_FEW_MULTIPLES, _MANY_MULTIPLES = (0.25, 0.5, 1), (0.125, 0.25, 0.35, 0.5, 0.7, 1, 2, 4)


class Choice(NamedTuple):
    """The best rule, its leave-one-out score, and the scores of all candidates."""

    rule: VoteRule
    score: float  # NaN where the rows are too few to leave one out
    results: dict[str, Any]  # a row for each candidate, in the columns of scikit-learn's `cv_results_`


def choose_rule(
    index: Index,
    encoded: EncodedTargets,
    scorer: Scorer,
    k: int | None = None,
    weighting: Weighting | None = None,
    tie_break: str = "nearest",
    threads: int = 1,
    most: float = math.inf,
    groups: np.ndarray | None = None,
) -> Choice:
    """Choose whichever of k (up to `most`), the weighting and its bandwidth is None.

    With `groups`, a row's whole group is left out. Of equal scores, the smallest k and then the simplest
    weighting wins.
    """
    own, weights = scored_rows(encoded, scorer)
    query = NeighborQuery(index, encoded, None, threads, own, groups)
    most = min(most, encoded.weight_without_one(groups))
    return choose_rule_by_query(query, weights, scorer, k, weighting, tie_break, most, encoded.typical_weight)


def scored_rows(
    encoded: EncodedTargets, scorer: Scorer, most: float = math.inf
) -> tuple[np.ndarray, np.ndarray | None]:
    """Pick the rows to leave out in turn, and their weights in the score."""
    own, weights = sample_rows(encoded, most, favour_rare=not callable(scorer.scoring))
    if scorer.scoring is None and encoded.class_weights is not None:  # or tuning would undo the class weights
        for output in encoded.outputs:
            by_class = output.class_weights[output.values[own].astype(np.intp)]
            weights = by_class if weights is None else by_class * weights
    return own, weights


def choose_rule_by_query(
    query: NeighborQuery,
    weights: np.ndarray | None,
    scorer: Scorer,
    k: int | None,
    weighting: Weighting | None,
    tie_break: str,
    most: float,
    typical_weight: float,
) -> Choice:
    """Do the work of `choose_rule` on a leave-one-out query, whose rows have `weights` in the score.

    `most` is the largest possible k, and `typical_weight` the mean sample weight, by which the values of k
    are scaled.
    """
    most = math.floor(most * (1 + TIE_BAND))
    if most < 1 and k is None and typical_weight < 1 - TIE_BAND:  # k=1 would give every query the same answer
        raise ValueError(
            "The sample weights are too small to choose n_neighbors. A row of weight w counts as w "
            "neighbours, so scale the weights up, for example to a mean of 1."
        )
    if most < (k or 1):  # too few rows to leave one out
        name, bandwidth, _ = weighting or Weighting()
        rule = VoteRule(
            k or 1, Weighting(name, bandwidth or 1.0 if name == "exponential" else None), tie_break
        )
        return Choice(rule, math.nan, results_table([], np.empty(0)))
    rules: list[VoteRule] = []
    scores, weightings, last = np.empty(0), None, 0
    for limit in [k] if k else sorted({min(most, math.ceil(rows * typical_weight)) for rows in _K_LIMITS}):
        sweep = Sweep(query, max(limit, min(math.ceil(_SPACING_RANK * typical_weight), most)), tie_break)
        weightings = weightings or _weightings(weighting, sweep)
        ks = (k,) if k else ks_between(last, limit)
        rules += [VoteRule(each, option, tie_break) for each in ks for option in weightings]
        scores = np.append(scores, _score(sweep, ks, weightings, scorer, weights))
        if np.isnan(scores).all():
            raise ValueError("No choice of n_neighbors and weights has a leave-one-out score: all are NaN.")
        best, last = int(np.argmin(_ranks(scores))), limit
        # Scores are noisy, so a best k anywhere near the limit calls for more.
        if (rules[best].k or 0) <= limit / 2:
            break
    return Choice(rules[best], float(scores[best]), results_table(rules, scores))


def sample_rows(
    encoded: EncodedTargets, most: float = math.inf, favour_rare: bool = False
) -> tuple[np.ndarray, np.ndarray | None]:
    """Pick the training rows to score (all, if they are few), and give their weights.

    With `favour_rare`, rare classes are oversampled, and the weights make up for that.
    """
    sample_weights = encoded.sample_weights
    rows = np.arange(encoded.size) if sample_weights is None else np.flatnonzero(sample_weights)
    wanted = int(min(most, max(_SCORED_ROWS // len(encoded.outputs), _SCORED_ROWS // 10)))
    if len(rows) <= wanted:
        return rows, None if sample_weights is None else sample_weights[rows]
    rows = np.random.default_rng(0).permutation(rows)
    if encoded.class_weights is None or not favour_rare or len(encoded.class_weights[0]) > wanted:
        rows = np.sort(rows[:wanted])
        return rows, None if sample_weights is None else sample_weights[rows]
    # A stratified sample: the first `quotas` of each class's shuffled rows.
    numbers = encoded.values[0].astype(np.intp)
    rows = rows[np.argsort(numbers[rows], kind="stable")]
    sizes = np.bincount(numbers[rows])
    fewest = min(_FEWEST_OF_A_CLASS, wanted // len(sizes))
    quotas = np.clip(np.ceil(sizes * wanted / len(rows)), fewest, np.maximum(sizes, 1))
    ranks = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    rows = np.sort(rows[ranks < np.repeat(quotas, sizes)])
    weights = sizes[numbers[rows]] / quotas[numbers[rows]]
    return rows, weights if sample_weights is None else weights * sample_weights[rows]


def ks_between(last: int, limit: int) -> tuple[int, ...]:
    """The values of k to try above `last`, up to `limit`."""
    ks = [limit]
    while (smaller := ks[-1] - (1 if ks[-1] <= _EVERY_K_UP_TO else ks[-1] // 20)) > last:
        ks.append(smaller)
    return tuple(reversed(ks))


def _weightings(given: Weighting | None, sweep: Sweep) -> tuple[Weighting, ...]:
    """The weightings to try: the given one, or all. An exponential one without a bandwidth gets several."""
    if given is not None and given != Weighting("exponential"):
        return (given,)
    spacing, multiples = sweep.spacing(_SPACING_RANK), _FEW_MULTIPLES if given is None else _MANY_MULTIPLES
    exponential = [Weighting("exponential", float(f"{spacing * multiple:.3g}")) for multiple in multiples]
    others = [Weighting(name) for name in WEIGHTINGS if name != "exponential"] if given is None else []
    return (*others, *exponential)


def _score(
    sweep: Sweep,
    ks: tuple[int, ...],
    weightings: tuple[Weighting, ...],
    scorer: Scorer,
    weights: np.ndarray | None,
) -> np.ndarray:
    def probabilities(candidate: int) -> list[np.ndarray]:
        step, option = divmod(candidate, len(weightings))
        return sweep.probabilities(ks[step], weightings[option])

    truth = sweep.query.encoded.values[:, sweep.query.own]
    return scorer.scores(sweep.answers(ks, weightings), truth, weights, probabilities)


def _ranks(scores: np.ndarray) -> np.ndarray:
    """1 for the best. Scores that differ by rounding alone share a rank; NaN comes last."""
    losses = np.where(np.isnan(scores), np.inf, -scores)
    return 1 + np.searchsorted(np.sort(losses), losses * (1 - 1e-12 * np.sign(losses)))


def results_table(rules: list[VoteRule], scores: np.ndarray) -> dict[str, Any]:
    """The candidates and their scores, in the columns of scikit-learn's `cv_results_`."""
    params = [
        {"n_neighbors": rule.k, "weights": rule.weighting.name, "bandwidth": rule.weighting.bandwidth}
        for rule in rules
    ]
    return {
        "params": params,
        "param_n_neighbors": np.array([rule.k for rule in rules], np.int64),
        "param_weights": np.array([rule.weighting.name for rule in rules]),
        "param_bandwidth": np.array([rule.weighting.bandwidth for rule in rules], np.float64),
        "mean_test_score": scores,
        "rank_test_score": _ranks(scores),
    }
