from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from PIL import Image
from sklearn.datasets import load_digits, load_wine
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from benchmarks import image_sets
from nearkin import KNeighborsClassifier, PrototypeClassifier

DIGITS = load_digits()
METHODS = ["learned", "condensed", "edited"]


@pytest.fixture(scope="module")
def animals():
    rng = np.random.default_rng(0)
    elk = rng.random(200) < 0.5
    weights = np.where(elk, rng.normal(300, 30, 200), rng.normal(2, 0.3, 200))
    frame = pl.DataFrame(
        {
            "id": np.arange(200),
            "weight": pl.Series(weights).scatter(range(0, 200, 10), None),
            "coat": np.where(elk ^ (rng.random(200) < 0.1), "fur", "feathers"),
            "seen": [date(2020, 1, 1) + timedelta(int(days)) for days in rng.integers(300, size=200)],
        }
    )
    return frame, np.where(elk, "elk", "owl")


@parametrize_with_checks([PrototypeClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_few_prototypes_match_all_rows_and_make_a_small_file(tmp_path):
    X, y = DIGITS.data, DIGITS.target
    few, whole = (model.fit(X[::2], y[::2]) for model in (PrototypeClassifier(30), KNeighborsClassifier()))
    assert few.score(X[1::2], y[1::2]) > whole.score(X[1::2], y[1::2]) - 0.02
    assert few.prototypes_.shape == (30, 64)
    assert few.prototype_counts_.sum() == len(X[::2])
    for name, model in [("few", few), ("whole", whole)]:
        nearkin.save(model, tmp_path / name)
    assert (tmp_path / "few").stat().st_size < (tmp_path / "whole").stat().st_size / 12


@pytest.mark.parametrize("method", METHODS)
def test_the_scale_of_a_column_does_not_matter(method):
    X, y = load_wine(return_X_y=True)
    X = X * np.logspace(-100, 100, 13)
    model = PrototypeClassifier(method=method).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.85
    for prototype, label in zip(model.prototypes_, model.prototype_labels_, strict=True):
        assert ((X[y == label].min(axis=0) <= prototype) & (prototype <= X[y == label].max(axis=0))).all()


def test_one_wild_value_does_not_spoil_its_column():
    X = np.random.default_rng(0).normal(size=(400, 3))
    X[0, 0] = 1e12
    model = PrototypeClassifier(4).fit(X[:200], X[:200, 0] > 0)
    assert model.score(X[200:], X[200:, 0] > 0) > 0.93


def test_columns_of_noise_are_learned_away():
    X = np.random.default_rng(0).normal(size=(1500, 20))
    y = X[:, 0] * X[:, 1] > 0
    assert PrototypeClassifier(20).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


def test_condensing_the_three_groups():
    X, y = np.array([[0], [1], [2], [10], [11], [12], [20], [21], [22]]), list("AAABBBCCC")
    model = PrototypeClassifier(method="condensed").fit(X, y)
    assert list(model.predict(X)) == y
    assert list(model.prototype_labels_) == ["A", "B", "C"]
    np.testing.assert_array_equal(model.prototypes_, X[model.prototype_rows_])


@pytest.mark.parametrize("X", [DIGITS.data[:500], DIGITS.images[:500]], ids=["rows", "images"])
def test_harts_subset_classifies_its_training_rows_right(X):
    model = PrototypeClassifier(method="condensed").fit(X, DIGITS.target[:500])
    assert model.score(X, DIGITS.target[:500]) == 1
    assert len(model.prototypes_) < 100


@pytest.mark.parametrize("method", METHODS)
def test_equal_rows_of_different_classes_end_in_an_answer(method):
    model = PrototypeClassifier(method=method).fit([[0]] * 40 + [[5]] * 10, ["a", "b"] * 20 + ["c"] * 10)
    assert model.predict([[1], [4]])[0] in "ab"
    assert model.predict([[4]])[0] == "c"


def test_images_get_pictures_and_take_scans():
    images = np.array([Image.fromarray(image * 15).convert("L").resize((16, 16)) for image in DIGITS.images])
    images = np.pad(images, ((0, 0), (3, 3), (3, 3)))
    model = PrototypeClassifier(30).fit(images[:600], DIGITS.target[:600])
    assert (model.prototypes_.ndim, model.prototypes_.dtype) == (3, np.uint8)
    assert model.score(images[600:900], DIGITS.target[600:900]) > 0.88
    scans = [Image.fromarray(255 - image).resize((90, 90)) for image in images[:20]]
    assert model.score(scans, DIGITS.target[:20]) >= 0.9


def test_a_table_is_shown_in_its_own_units(animals):
    frame, kinds = animals
    model = PrototypeClassifier(2).fit(frame, kinds)
    elk, owl = model.prototypes_
    assert (elk[0], elk[2], owl[2], elk[3][:5]) == (None, "fur", "feathers", "2020-")
    assert (elk[1], owl[1]) == pytest.approx((300, 2), rel=0.05)
    assert list(model.ignored_columns_) == ["id"]
    assert not PrototypeClassifier(2, drop_ids=False).fit(frame, kinds).ignored_columns_
    queries = pl.DataFrame(
        {"coat": ["scales", "fur"], "seen": [None, date(2031, 1, 1)], "weight": [2.0, None]}
    )
    assert list(model.predict(queries)) == ["owl", "elk"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["numbers", "images", "table"])
def test_explanations_add_up_after_a_model_file(animals, method, kind, tmp_path):
    digits = DIGITS.target[:100]
    X, y = {
        "numbers": (DIGITS.data[:100], digits),
        "images": (DIGITS.images[:100], digits),
        "table": animals,
    }[kind]
    fitted = PrototypeClassifier(method=method).fit(X, y)
    nearkin.save(fitted, tmp_path / "model")
    model = nearkin.load(tmp_path / "model")
    for explanation, probabilities in zip(model.explain(X[:3]), fitted.predict_proba(X[:3]), strict=True):
        np.testing.assert_array_equal(explanation.targets, model.prototype_labels_[explanation.rows])
        assert explanation.shares @ (explanation.targets == explanation.prediction) == pytest.approx(
            probabilities.max()
        )
        np.testing.assert_allclose(explanation.terms.sum(axis=1), explanation.distances, 1e-5)
        assert (
            explanation.values.shape
            == explanation.terms.shape
            == (len(explanation.rows), len(explanation.columns))
        )
        assert str(explanation.prediction) in repr(explanation)


def test_a_wide_row_gets_the_same_answer_alone_and_in_a_batch():
    X = np.random.default_rng(0).normal(size=(60, 400))
    model = PrototypeClassifier().fit(X[:40], X[:40, 0] > 0)
    alone = np.vstack([model.predict_proba(row[None]) for row in X[40:]])
    np.testing.assert_array_equal(alone, model.predict_proba(X[40:]))
    axes = model._predictor.encoder.axes
    np.testing.assert_allclose(axes.apply(X), (X - axes.centre) @ axes.directions * axes.weights, atol=1e-9)


def test_the_seed_alone_decides():
    X, y = DIGITS.data[:200], DIGITS.target[:200]
    options = [{"n_jobs": 1}, {"n_jobs": 2}, {"random_state": 1}]
    first, same, other = (PrototypeClassifier(**each).fit(X, y).predict_proba(X) for each in options)
    np.testing.assert_array_equal(first, same)
    assert (first != other).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_prototypes": 5}, r"5 prototypes are more than the training rows \(n_samples = 4\)"),
        ({"n_prototypes": 2}, "Each of the 3 classes needs a prototype"),
        ({"n_prototypes": 3, "method": "condensed"}, "leave n_prototypes out"),
    ],
)
def test_an_impossible_count_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        PrototypeClassifier(**options).fit([[0], [1], [2], [3]], [0, 1, 2, 2])


@pytest.mark.parametrize("level", [0, 1])
def test_wide_rows_with_nothing_or_little_to_tell_apart(level):
    X = np.zeros((6, 400))
    X[3:, 7] = level
    assert PrototypeClassifier().fit(X, [0, 0, 0, 1, 1, 1]).predict(X[3:4]) == level


def test_wide_bytes_are_projected_exactly():
    X = np.random.default_rng(0).integers(200, 256, (60, 1500), np.uint8)
    axes = PrototypeClassifier().fit(X, X[:, 0] > 228)._predictor.encoder.axes
    np.testing.assert_allclose(axes.apply(X), axes.apply(X.astype(float)), atol=1e-9)
    np.testing.assert_array_equal(axes.apply(X[:1]), axes.apply(X)[:1])


@pytest.mark.parametrize("count", [100, 300])
def test_classes_that_overlap_are_told_apart_nearly_as_well_as_they_can_be(count):
    """Here the k-means start errs 10 points more than the best rule."""
    y = np.arange(24_000) % 2
    X = np.random.default_rng(0).normal(size=(len(y), 3)) + np.outer(y, [1, 0, 0])
    model = PrototypeClassifier(count).fit(X[:16_000], y[:16_000])
    assert model.score(X[16_000:], y[16_000:]) > np.mean((X[16_000:, 0] > 0.5) == y[16_000:]) - 0.04


@pytest.mark.parametrize("width", [1, 15, 16, 17, 31])
def test_rows_stored_by_column_give_the_same_prototypes(width):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, width)) + 5 * y[:, None]
    by_row, by_column = (PrototypeClassifier(2).fit(each, y) for each in (X, np.asfortranarray(X)))
    np.testing.assert_allclose(by_column.prototypes_, by_row.prototypes_)


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_differ_only_by_rounding_errors(seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(3, size=(4000, 2))
    truth, X = levels.sum(axis=1) % 2, levels + rng.normal(0, 1e-7, levels.shape)
    assert PrototypeClassifier(24).fit(X, truth ^ (rng.random(4000) < 0.15)).score(X, truth) > 0.9


@pytest.mark.parametrize("core", [1e-10, 1e-20])
def test_most_rows_in_a_tiny_core(core):
    X = np.random.default_rng(0).normal(0, core, (4000, 2))
    X[:400] = np.tile([[1, 1], [-1, -1], [1, -1], [-1, 1]], (100, 1))
    assert PrototypeClassifier(8).fit(X, X[:, 0] > 0).score(X[:400], X[:400, 0] > 0) == 1


def test_the_mean_of_huge_single_floats_is_finite():
    X = np.float32(np.random.default_rng(0).uniform(1e37, 2e37, (200, 2)))
    assert np.isfinite(PrototypeClassifier(2).fit(X, np.arange(200) % 2).prototypes_).all()


def test_shapes_are_straightened_though_few_of_them_show_no_gain():
    """As they lie, more than half are mistaken."""
    train, labels, test, truth = image_sets.shapes(1000)
    assert PrototypeClassifier().fit(train, labels).score(test, truth) > 0.6


@pytest.mark.parametrize("ids", [{}, {"id": range(40)}])
def test_text_alone_is_refused(ids):
    texts = [f"my {thing} is {'very ' * at}late" for at in range(20) for thing in ("card", "parcel")]
    tickets = pl.DataFrame({**ids, "text": texts, "team": ["bank", "post"] * 20})
    with pytest.raises(ValueError, match=r"'text' holds text.*prototypes cannot use"):
        nearkin.fit(tickets, target="team", prototypes=4)
