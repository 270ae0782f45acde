import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin import KNeighborsClassifier, KNeighborsRegressor
from nearkin.learning.voting.counting import WEIGHTINGS
from tests.oracle import search as oracle_search
from tests.oracle import vote as oracle


@given(
    seed=st.integers(0, 10**6),
    k=st.integers(1, 12),
    weights=st.sampled_from(WEIGHTINGS),
    tie_break=st.sampled_from(["lowest", "nearest"]),
    weighted=st.booleans(),
)
def test_tied_votes_follow_the_written_rules(answers, seed, k, weights, tie_break, weighted):
    random = np.random.default_rng(seed)
    rows, queries = random.integers(4, size=(40, 3)) / 10, random.integers(8, size=(12, 3)) / 20
    labels, values = np.arange(40) % 4, random.normal(size=40)
    sample_weights = random.choice([0, 0.25, 1, 3], 40) if weighted else None
    multipliers = np.array([1, 2, 1, 0.5]) if seed % 2 else np.ones(4)
    common = {"weights": weights, "bandwidth": 0.1}
    classifier = KNeighborsClassifier(
        k, tie_break=tie_break, class_weight=dict(enumerate(multipliers)), **common
    )
    results = answers(classifier.fit(rows, labels, sample_weights), queries)
    means = answers(KNeighborsRegressor(k, **common).fit(rows, values, sample_weights), queries)[
        "predictions"
    ]
    for at, distances in enumerate(oracle_search.distance_matrix(queries, rows)):
        shares = oracle.shares(distances, k, weights, 0.1, sample_weights)
        assert means[at] == pytest.approx(shares @ values, abs=1e-12)
        shares = oracle.shares(distances, k, weights, 0.1, sample_weights, multipliers[labels])
        expected = oracle.probabilities(shares, labels, range(4))
        assert results["probabilities"][at] == pytest.approx(expected, abs=1e-12)
        assert results["predictions"][at] == oracle.winner(shares, distances, labels, tie_break)


@pytest.mark.parametrize("weights", WEIGHTINGS)
def test_scaled_and_tuned_models_agree(assert_agrees, weights):
    random = np.random.default_rng(0)
    rows = random.integers(6, size=(260, 4)) * [1, 10, 0.1, 1000]
    labels = (rows[:, 0] + random.integers(2, size=260)).astype(int)
    model = KNeighborsClassifier("auto", weights=weights, scale="minmax", tie_break="nearest")
    assert_agrees(model.fit(rows[:200], labels[:200]), rows[150:], traced=weights == "distance")
    model = KNeighborsRegressor(7, weights=weights, scale="standard", p=1)
    assert_agrees(model.fit(rows[:200], labels[:200]), rows[150:])


def test_known_votes(answers):
    def answer(model, x, y, query):
        return answers(model.fit(np.reshape(x, (len(x), -1)), y), [np.ravel(query)])

    textbook = [(1, 1.1), (1, 1), (0, 0), (0, 0.1)]
    assert answer(KNeighborsClassifier(3), textbook, list("AABB"), (10, 0))["predictions"] == "A"
    assert answer(KNeighborsClassifier(2), [1] * 5, list("AABBB"), 1)["probabilities"][0, 1] == pytest.approx(
        0.6
    )
    mirrored = answer(KNeighborsClassifier(1), [(0.1, 0.2, 0.5), (0.5, 0.2, 0.1)], list("AB"), (0, 0, 0))
    assert mirrored["probabilities"].tolist() == [[0.5, 0.5]]
    assert answer(KNeighborsRegressor(3), [0] * 5000, [0, 10] * 2500, 0)["predictions"] == pytest.approx([5])
    assert answer(KNeighborsClassifier(2, tie_break="nearest"), [-1, 2], list("za"), 0)["predictions"] == "z"
    assert answer(KNeighborsClassifier(2), [-1, 2], list("za"), 0)["predictions"] == "a"
    assert (
        answer(KNeighborsRegressor(3, weights="distance"), [4, 4, 7], [10, 20, 100], 4)["predictions"] == 15
    )


def test_totals_within_the_band_get_one_probability(answers):
    model = KNeighborsClassifier(3, class_weight={0: 1, 1: 1 + 6e-10, 2: 1 + 12e-10}).fit(
        [[0]] * 3, [0, 1, 2]
    )
    results = answers(model, [[0]])
    lowest, middle, highest = results["probabilities"][0]
    assert lowest < middle == highest
    assert results["predictions"] == model.predict([[0]]) == 1


@pytest.mark.parametrize(
    "labels",
    [
        ["owl", "owl", "лось 麋鹿"],
        [True, True, False],
        [-7, -7, 2**60 + 1],
        np.uint8([3, 3, 200]),
        [1.0, 1.0, 4.0],
    ],
)
def test_labels_keep_their_type(answers, labels):
    predicted = answers(KNeighborsClassifier(1, p=1).fit([[0], [1], [9]], labels), [[8]])["predictions"]
    assert predicted.tolist() == [labels[2]]
    assert predicted.dtype == (object if isinstance(labels[0], str) else np.asarray(labels).dtype)


def test_heavy_rows_fill_more_places_than_there_are_rows(assert_agrees):
    assert_agrees(KNeighborsRegressor(5).fit([[0], [1], [9]], [1, 2, 3], [3, 4, 2]), [[0], [8]])


def test_several_outputs(answers):
    random = np.random.default_rng(0)
    rows, targets = random.normal(size=(60, 3)), random.integers([2, 5], size=(60, 2))
    model = KNeighborsClassifier(4).fit(rows[:50], targets[:50])
    results = answers(model, rows[50:], traced=True)
    np.testing.assert_array_equal(results["predictions"], model.predict(rows[50:]))
    np.testing.assert_allclose(results["probabilities_1"], model.predict_proba(rows[50:])[1], atol=1e-12)
    model = KNeighborsRegressor(4).fit(rows[:50], targets[:50])
    np.testing.assert_allclose(answers(model, rows[50:])["predictions"], model.predict(rows[50:]), atol=1e-12)


def test_a_row_without_votes_is_an_error(answers, tf):
    model = KNeighborsClassifier(1, class_weight={0: 0, 1: 1}).fit([[0], [9]], [0, 1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="class weight of 0"):
        answers(model, [[1]], traced=True)


def test_a_query_so_far_that_all_rows_tie(assert_agrees):
    model = KNeighborsRegressor(3, weights="exponential", bandwidth=1e-3)
    assert_agrees(model.fit(np.arange(4.0)[:, None], [0, 1, 1, 1]), [[1e11], [-1e11]])
