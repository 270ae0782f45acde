import io
import pickle

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.utils import estimator_checks

import nearkin
from benchmarks import image_sets
from nearkin import ImageClassifier, KNeighborsClassifier

DIGITS = load_digits()
X, y, QUERIES, TRUTH = (
    DIGITS.images[:200],
    DIGITS.target[:200],
    DIGITS.images[1000:1200],
    DIGITS.target[1000:1200],
)


@pytest.fixture(scope="module")
def model():
    return ImageClassifier().fit(X, y)


class OnRows(ImageClassifier):
    """scikit-learn's checks use tables, so each row stands for an image one pixel high."""

    def fit(self, X, y):
        return super().fit(np.asarray(X)[:, None], y)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


@pytest.mark.parametrize(
    "check",
    [
        *(
            "no_attributes_set_in_init",
            "parameters_default_constructible",
            "get_params_invariance",
            "set_params",
        ),
        *(
            "estimators_unfitted",
            "estimators_overwrite_params",
            "dont_overwrite_parameters",
            "dict_unchanged",
        ),
        *(
            "fit_idempotent",
            "fit_check_is_fitted",
            "estimators_dtypes",
            "readonly_memmap_input",
            "supervised_y_2d",
        ),
        *(
            "methods_subset_invariance",
            "methods_sample_order_invariance",
            "classifiers_one_label",
            "n_features_in",
        ),
        *("classifiers_regression_target", "requires_y_none", "supervised_y_no_nan", "fit2d_1sample"),
    ],
)
def test_scikit_learn_checks(check):
    getattr(estimator_checks, f"check_{check}")("ImageClassifier", OnRows())


@pytest.mark.parametrize(
    "split",
    [
        lambda: (X, y, QUERIES, TRUTH),
        lambda: image_sets.letters(150),
        lambda: image_sets.shapes(100),
        lambda: image_sets.scenes(200, grey=True),
    ],
    ids=["digits", "letters", "coloured shapes", "photographs"],
)
def test_it_beats_plain_knn(split):
    train, labels, test, truth = split()
    flat = [images.reshape(len(images), -1) for images in (train, test)]
    plain = max(KNeighborsClassifier(k).fit(flat[0], labels).score(flat[1], truth) for k in (1, 5))
    assert 1 - ImageClassifier().fit(train, labels).score(test, truth) < 0.9 * (1 - plain)


def test_text_bitmaps(data_folder):
    train, test = (
        nearkin.read(f"{data_folder}/book/digits.zip/{part}Digits") for part in ("training", "test")
    )
    assert np.sum(ImageClassifier().fit(train.X, train.y).predict(test.X) != test.y.to_numpy()) <= 6


def test_position_is_kept_where_it_is_the_class():
    rng = np.random.default_rng(0)
    images, corners = np.zeros((60, 24, 24)), np.arange(60) % 2
    for image, corner in zip(images, corners, strict=True):
        top, left = 2 + 11 * corner + rng.integers(4, size=2)
        image[top : top + 5, left : left + 5] = rng.uniform(0.5, 1, (5, 5))
    fitted = ImageClassifier().fit(images[:40], corners[:40])
    assert not fitted.settings_["straighten"]
    assert fitted.score(images[40:], corners[40:]) == 1
    assert ImageClassifier(straighten=True).fit(images, corners).settings_["straighten"]


def test_order_threads_and_batches_change_nothing(model):
    other, expected = ImageClassifier(n_jobs=1).fit(X[::-1], y[::-1]), model.predict_proba(QUERIES)
    np.testing.assert_array_equal(other.predict_proba(QUERIES), expected)
    np.testing.assert_array_equal(model.predict_proba(QUERIES[7:8]), expected[7:8])


def test_units_and_layout_change_nothing(model):
    expected = model.predict_proba(QUERIES)
    flat = ImageClassifier().fit(X.reshape(-1, 64) / 8 - 1, y)
    np.testing.assert_array_equal(flat.predict_proba(QUERIES.reshape(-1, 64) / 8 - 1), expected)
    np.testing.assert_array_equal(model.predict_proba(list(QUERIES[..., None])), expected)
    np.testing.assert_array_equal(model.predict_proba(QUERIES[:, None]), expected)


def test_it_survives_pickle_and_a_model_file(model, tmp_path):
    nearkin.save(model, tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(model)), nearkin.load(tmp_path / "model")):
        np.testing.assert_array_equal(copy.predict_proba(QUERIES), model.predict_proba(QUERIES))


def test_explanations_add_up(model):
    for explanation, probabilities in zip(
        model.explain(QUERIES[:4]), model.predict_proba(QUERIES[:4]), strict=True
    ):
        assert explanation.prediction == probabilities.argmax()
        np.testing.assert_array_equal(explanation.targets, y[explanation.rows])
        np.testing.assert_allclose(np.bincount(explanation.targets, explanation.shares, 10), probabilities)
        np.testing.assert_allclose(explanation.terms.sum(axis=1), explanation.distances**2)
        np.testing.assert_allclose(
            explanation.values.mean(axis=1), X[explanation.rows].mean(axis=(1, 2)), 0.01
        )


def test_duplicates_share_a_vote_and_do_not_flatter_the_score(model):
    blanks = ImageClassifier(3).fit(
        np.vstack([X[:20], np.zeros((500, 8, 8))]), [2] * 20 + [0, 1, 1, 1, 1] * 100
    )
    np.testing.assert_allclose(blanks.predict_proba(np.zeros((1, 8, 8))), [[0.2, 0.8, 0]])
    shuffled = np.random.default_rng(0).permutation(y)
    assert ImageClassifier().fit(np.vstack([X, X]), np.tile(shuffled, 2)).best_score_ < 0.3


def test_mixed_sizes_and_colours_train_together():
    train, labels, test, truth = image_sets.shapes(60)
    mixed = [Image.fromarray(image).resize((70 + 3 * n, 70 + 3 * n)) for n, image in enumerate(train)]
    mixed[0] = mixed[0].convert("L")
    fitted = ImageClassifier().fit(mixed, labels)
    assert fitted.images_.shape == (60, 64, 64, 3)
    assert fitted.score(test, truth) > 0.8


def test_photographs_in_other_units_are_refused():
    train, labels, test, _ = image_sets.scenes(30)
    for trained, asked in [(train / 255, test), (train, test / 255)]:
        with pytest.raises(ValueError, match="Scale both alike"):
            ImageClassifier().fit(trained, labels).predict(asked)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((2, 10)), "not square images"),
        (np.zeros((2, 0, 5)), r"shape \(0, 5\)"),
        (np.zeros((3, 5, 5)), "inconsistent numbers"),
        (np.full((2, 5, 5), "a"), "real numbers"),
        ([np.zeros((5, 5)), np.full((3, 3), np.nan)], "Image 1 contains NaN"),
        ([np.zeros((5, 5)), None], r"Image 1 .* has the shape \(\)"),
        (["a.png", "b.png"], "open them first"),
        ([np.zeros((5, 5, 7)), np.zeros((5, 5))], "7 channels"),
    ],
)
def test_bad_images_are_named(images, message):
    with pytest.raises(ValueError, match=message):
        ImageClassifier().fit(images, [0, 1])


def test_a_lone_image_must_be_in_a_list(model):
    for image in (QUERIES[0], np.dstack([QUERIES[0]] * 3)):
        with pytest.raises(ValueError, match="single image"):
            model.predict(image)


def test_a_file_that_is_cut_short_is_named(model):
    file = io.BytesIO()
    Image.effect_noise((60, 60), 50).save(file, "PNG")
    with pytest.raises(ValueError, match=r"Image 1 .* cannot be read"):
        model.predict([QUERIES[0], Image.open(io.BytesIO(file.getvalue()[:900]))])


def test_tiny_scans_are_not_taken_for_blank(model):
    assert model.score(16 - QUERIES[:50], TRUTH[:50]) > 0.85


def test_images_in_a_series_or_a_frame(model):
    expected = model.predict(QUERIES[:5])
    np.testing.assert_array_equal(model.predict(pd.Series(list(QUERIES[:5]), range(5, 10))), expected)
    train, test = (pd.DataFrame(each.reshape(-1, 64)).add_prefix("p") for each in (X, QUERIES[:5]))
    fitted = ImageClassifier().fit(train, y)
    np.testing.assert_array_equal(fitted.predict(test), expected)
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(test.sort_index(axis=1))


def test_more_neighbours_than_images():
    with pytest.raises(ValueError, match="n_neighbors = 5"):
        ImageClassifier(5).fit(X[:3], y[:3])


def test_the_score_from_a_sample_is_near_that_of_all_images(model):
    assert model.best_score_ == pytest.approx(np.mean(model.predict(None) == y), abs=0.011)


def test_colour_is_used_where_it_is_the_class():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    images = rng.integers(200, size=(400, 12, 12, 3), dtype=np.uint8)
    images[labels == 1, :, :, 0] += 30
    fitted = ImageClassifier().fit(images[:300], labels[:300])
    assert fitted.settings_["tone"] > 0
    assert fitted.score(images[300:], labels[300:]) > 0.95
