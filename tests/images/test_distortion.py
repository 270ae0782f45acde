import numpy as np
import pytest

from nearkin.images import distortion
from nearkin.images.distortion import SIDE, STRONGEST
from tests.oracle.images import distortion_map


def packed(planes):
    gradients = distortion.blank_gradients(len(planes))
    gradients[:, distortion.gradient_offset(*np.indices(planes.shape[1:]))] = planes
    return gradients


def random_planes(seed, count):
    rng = np.random.default_rng(seed)
    angles, lengths = rng.uniform(0, 7, (count, SIDE, SIDE)), rng.uniform(0, STRONGEST, (count, SIDE, SIDE))
    return np.stack([lengths * np.cos(angles), lengths * np.sin(angles)], axis=1).astype(np.int8)


def opposites():
    planes = np.zeros((2, 2, SIDE, SIDE), np.int8)
    planes[0, 0], planes[1, 0] = STRONGEST, -STRONGEST
    return planes


@pytest.mark.parametrize("planes", [random_planes(0, 2), opposites()], ids=["random", "largest gaps"])
def test_costs_equal_the_naive_ones(planes):
    gradients = packed(planes)
    expected = distortion_map(*planes, distortion.STIFFNESS, distortion.LONGEST_SHIFT_SQUARED)
    np.testing.assert_array_equal(distortion.distortion_map(*gradients), expected)
    assert distortion.distortions(gradients[:1], gradients, np.array([[1, 0]])).tolist() == [
        [expected.sum(), 0]
    ]


def test_each_query_meets_its_own_rows():
    gradients, rows = packed(random_planes(1, 5)), np.array([[4, 2, 2], [0, 3, 1]])
    expected = [
        [distortion.distortion_map(gradients[q], gradients[r]).sum() for r in rows[q]] for q in range(2)
    ]
    assert distortion.distortions(gradients[:2], gradients, rows).tolist() == expected


def test_a_small_shift_costs_nothing_and_a_large_one_does():
    planes = np.zeros((3, 2, SIDE, SIDE), np.int8)
    for plane, first in zip(planes, (8, 11, 13), strict=True):
        plane[:, 8:16, first : first + 8] = random_planes(2, 1)[0, :, :8, :8]
    gradients = packed(planes)
    near, far = distortion.distortions(gradients[:1], gradients, np.array([[1, 2]]))[0]
    assert near == 0 < far
