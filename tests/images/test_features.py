import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from nearkin.images.canvas import redraw
from nearkin.images.distortion import SIDE, STRONGEST, gradient_offset
from nearkin.images.features import Settings, describe
from nearkin.images.regions import sums_by_region
from tests.oracle.images import softened_gradients, straightened

SHAPES = st.tuples(st.just(2), st.integers(1, 40), st.integers(1, 40), st.integers(1, 3))


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def test_a_plain_redrawing_is_linear_interpolation():
    images = noise(2, 9, 20, 3)
    expected = ndimage.zoom(
        images.astype(float), (1, 28 / 9, 28 / 20, 1), order=1, mode="nearest", grid_mode=True
    )
    np.testing.assert_allclose(np.moveaxis(redraw(images, 28, False), 1, 3), expected, atol=1e-3)


@pytest.mark.parametrize("side", [28, 33])
@pytest.mark.parametrize("shape", [(1, 2, 1), (15, 1, 3), (9, 13, 1), (17, 14, 3), (5, 29, 2), (64, 62, 1)])
def test_straightening_equals_naive_sampling(shape, side):
    images = noise(2, *shape)
    np.testing.assert_allclose(
        redraw(images, side, True), [straightened(it, side) for it in images], atol=1e-3
    )


def test_straightening_undoes_position_size_and_most_slant():
    def bar(top, left, height, slant):
        down, across = np.mgrid[:60, :60]
        along = across - left - slant * (down - top)
        return 255 * ((down >= top) & (down < top + height) & (along >= 0) & (along < height / 5))

    images = np.array([bar(5, 10, 40, 0), bar(35, 45, 20, 0), bar(10, 8, 40, 0.4)], np.uint8)[..., None]
    first, moved, slanted = redraw(images, 28, True).reshape(3, -1)
    assert np.corrcoef(first, moved)[0, 1] > 0.97
    assert np.corrcoef(first, slanted)[0, 1] > 0.85


def test_summaries_equal_naive_histograms_of_sobel_gradients():
    image = noise(1, 28, 28, 1)
    down, across = (ndimage.sobel(image[0, :, :, 0].astype(float), axis, mode="nearest") for axis in (0, 1))
    wide, tall = abs(across), abs(down)
    axes = [np.maximum(0, each) for each in (across - tall, -across - tall, down - wide, -down - wide)]
    diagonals = [2**0.5 * np.maximum(0, np.minimum(x * across, y * down)) for y in (1, -1) for x in (1, -1)]
    bells = np.exp(-2 * ((np.arange(28) + 0.5) * 3 / 28 - np.array([[0.5], [1.5], [2.5]])) ** 2)
    bells /= bells.sum(axis=1, keepdims=True)
    roots = np.sqrt(bells @ np.array(axes + diagonals) @ bells.T).transpose(1, 2, 0).ravel()
    summary = describe(image, Settings(cells=3)).summaries[0]
    np.testing.assert_allclose(summary, 48 * roots / np.sqrt(np.mean(roots**2)), atol=0.6)


def test_tones_equal_naive_means():
    images = noise(17, 28, 28, 3)
    bells = np.exp(-2 * ((np.arange(28) + 0.5) * 3 / 28 - np.array([[0.5], [1.5], [2.5]])) ** 2)
    bells /= bells.sum(axis=1, keepdims=True)
    means = np.einsum("dy,nyxc,ax->ndac", bells, images, bells).reshape(17, -1)
    np.testing.assert_allclose(describe(images, Settings(cells=3, tone=1)).summaries, means, atol=0.6)


@pytest.mark.parametrize("signed", [False, True])
def test_gradients_equal_naive_softened_gradients(signed):
    images = noise(17, SIDE, SIDE, 3)
    gradients = describe(images, Settings(signed=signed, distortion=1)).gradients
    expected = [softened_gradients(it, signed, STRONGEST - 0.75) for it in images]
    np.testing.assert_allclose(
        gradients[:, gradient_offset(*np.indices((2, SIDE, SIDE)))], expected, atol=0.501
    )


@pytest.mark.parametrize(
    "settings", [Settings(True, distortion=1), Settings(side=40, tone=0.5, signed=False)]
)
def test_an_image_is_described_alike_in_any_company(settings):
    images = noise(37, 20, 31, 3)
    together = describe(images, settings)
    for number in (0, 17, 36):
        for whole, alone in zip(together, describe(images[[number]], settings), strict=True):
            np.testing.assert_array_equal(whole[number : number + 1], alone)


def test_unsigned_edges_ignore_polarity():
    image = noise(1, 28, 28, 1)
    summaries, gradients = describe(np.vstack([image, 255 - image]), Settings(signed=False, distortion=1))
    np.testing.assert_array_equal(*summaries)
    np.testing.assert_array_equal(*gradients)


@given(arrays(np.uint8, SHAPES), st.booleans(), st.booleans())
def test_gradients_of_any_image_fit_the_distortion_model(images, straighten, signed):
    features = describe(images, Settings(straighten, signed=signed, tone=0.5, distortion=1))
    assert (
        np.square(features.gradients[:, gradient_offset(*np.indices((2, SIDE, SIDE)))].astype(int))
        .sum(axis=1)
        .max()
        <= STRONGEST**2
    )
    assert features.summaries.shape == (2, 36 * (8 + images.shape[3]))


def test_regions_share_out_every_pixel():
    maps = noise(3, 7, 11).astype(float)
    assert sums_by_region(maps).sum(axis=1) == pytest.approx(maps.sum(axis=(1, 2)))
    assert sums_by_region(np.ones((1, 1, 1))) == pytest.approx(1 / 9)


@pytest.mark.parametrize("settings", [Settings(side=3), Settings(side=40, distortion=1)])
def test_a_canvas_that_the_vector_code_cannot_hold_is_refused(settings):
    with pytest.raises(ValueError, match="cannot be compared"):
        describe(noise(1, 9, 9, 1), settings)
