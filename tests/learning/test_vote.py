import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nearkin.learning.tuning.sweep import Sweep
from nearkin.learning.voting import neighbor_query
from nearkin.learning.voting.contributions import list_votes
from nearkin.learning.voting.counting import WEIGHTINGS
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.neighbor_query import NeighborQuery
from nearkin.learning.voting.vote import VoteRule, Weighting, vote
from nearkin.metrics import resolve_metric
from nearkin.runtime.progress import watching
from nearkin.search import build_index
from tests.oracle import search
from tests.oracle import vote as oracle


def softly(distances):
    return 1 / (1 + distances)


def make_case(seed, levels, weight_kind):
    """Few `levels` give ties that outrun every list; tenths give ties that differ in their last bits."""
    rng = np.random.default_rng(seed)
    rows, queries = rng.integers(0, levels, (2, rng.choice([30, 250]), 2)) * 0.1
    sample_weights = {
        "none": None,
        "whole": rng.integers(0, 4, len(rows)) + (np.arange(len(rows)) < 12) * 1.0,
        "small": rng.uniform(0.3, 0.6, len(rows)) * rng.choice([1, 30 / len(rows)]),
    }[weight_kind]
    return rng, rows, queries[:12] + rng.choice([0, 0.05]), sample_weights


@settings(max_examples=250)
@given(
    seed=st.integers(0, 10**6),
    levels=st.sampled_from([1, 2, 4, 1000]),
    weight_kind=st.sampled_from(["none", "whole", "small"]),
    k=st.integers(1, 6),
    name=st.sampled_from([*WEIGHTINGS, softly]),
    tie_break=st.sampled_from(["lowest", "nearest"]),
    left_out=st.sampled_from([None, "row", "group"]),
)
def test_votes_equal_the_oracle(seed, levels, weight_kind, k, name, tie_break, left_out):
    rng, rows, queries, sample_weights = make_case(seed, levels, weight_kind)
    labels, values = rng.integers(0, 3, (2, len(rows))), rng.normal(size=(2, len(rows)))
    class_weights = [np.ones(3), np.array([1.0, 2.0, 0.5])]
    own = None if left_out is None else np.arange(12)
    groups = np.arange(len(rows)) % 7 if left_out == "group" else None
    index, rule = build_index(rows, resolve_metric("euclidean")), VoteRule(k, Weighting(name, 0.3), tie_break)

    def asked(encoded):
        return NeighborQuery(index, encoded, None if left_out else queries, 2, own, groups)

    classified = vote(asked(EncodedTargets(labels, class_weights, sample_weights)), rule, probabilities=True)
    means = vote(asked(EncodedTargets(values, None, sample_weights)), rule).answers
    listed = list_votes(asked(EncodedTargets(values, None, sample_weights)), rule)
    assert_array_equal(
        vote(asked(EncodedTargets(labels, class_weights, sample_weights)), rule).answers, classified.answers
    )
    for query, distances in enumerate(search.distance_matrix(rows[:12] if left_out else queries, rows)):
        present = np.ones(len(rows)) if sample_weights is None else sample_weights.copy()
        if left_out:
            present[query if groups is None else groups == groups[query]] = 0
        shares = oracle.shares(distances, k, name, 0.3, present)
        assert_allclose(means[:, query], values @ shares, atol=1e-9)
        assert_allclose(listed[query].shares, shares[listed[query].rows], atol=1e-9)
        for output, column in enumerate(labels):
            shares = oracle.shares(distances, k, name, 0.3, present, class_weights[output][column])
            expected = oracle.probabilities(shares, column, range(3))
            assert_allclose(classified.probabilities[output][query], expected, atol=1e-9)
            assert classified.answers[output, query] == oracle.winner(shares, distances, column, tie_break)


@pytest.mark.parametrize("levels", [2, 5, 12, 300])
@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_batches_and_threads_change_no_bit(levels, classify, weighted, monkeypatch):
    rng = np.random.default_rng(levels)
    rows, queries = rng.integers(0, levels, (2, 900, 2)) * 0.1
    targets = rng.integers(0, 4, (1, 900)) if classify else rng.normal(size=(1, 900))
    encoded = EncodedTargets(
        targets, [np.ones(4)] if classify else None, rng.uniform(0.5, 2, 900) if weighted else None
    )
    index, rule = build_index(rows, resolve_metric("manhattan")), VoteRule(7, Weighting("linear"))
    alone = [
        vote(NeighborQuery(index, encoded, queries[i : i + 1]), rule, classify) for i in range(0, 900, 30)
    ]
    monkeypatch.setattr(neighbor_query, "_BATCH_ITEMS", 3000)
    reported = []
    with watching(reported.append):
        together = vote(NeighborQuery(index, encoded, queries, threads=2), rule, classify)
    assert sum(reported) == 900
    assert_array_equal(together.answers[0, ::30], [each.answers[0, 0] for each in alone])
    if classify:
        assert_array_equal(together.probabilities[0][::30], [each.probabilities[0][0] for each in alone])


@given(
    seed=st.integers(0, 10**6),
    levels=st.sampled_from([2, 4, 1000]),
    weight_kind=st.sampled_from(["none", "whole", "small"]),
    classify=st.booleans(),
)
def test_a_sweep_equals_separate_votes(seed, levels, weight_kind, classify):
    rng, rows, _, sample_weights = make_case(seed, levels, weight_kind)
    encoded = EncodedTargets(
        rng.integers(0, 3, (1, len(rows))), [np.ones(3)] if classify else None, sample_weights
    )
    asked = NeighborQuery(build_index(rows, resolve_metric("euclidean")), encoded, None, own=np.arange(20))
    ks, weightings = (1, 2, 5, 8), tuple(Weighting(name, 0.2) for name in WEIGHTINGS)
    expected = [vote(asked, VoteRule(k, weighting)).answers for k in ks for weighting in weightings]
    assert_allclose(Sweep(asked, 8).answers(ks, weightings), np.stack(expected, axis=2), atol=1e-12)


def test_totals_that_differ_by_rounding_get_one_probability():
    encoded = EncodedTargets(
        np.array([[0, 1, 1, 2, 3, 3]]), [np.ones(4)], np.array([0.3, 0.1, 0.2, 0.6, 0.2, 0.4]) / 1.8
    )
    index = build_index(np.arange(6.0)[:, None], resolve_metric("euclidean"))
    verdict = vote(
        NeighborQuery(index, encoded, np.zeros((1, 1))), VoteRule(1, tie_break="lowest"), probabilities=True
    )
    first, second, third, fourth = verdict.probabilities[0][0]
    assert (first, third) == (second, fourth)
    assert verdict.answers[0, 0] == 2
