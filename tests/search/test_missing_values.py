"""The filter for nan_euclidean gives the very answers of measuring every row."""

import numpy as np
import pytest

from nearkin.search.strategies.direct import Direct
from nearkin.search.strategies.missing_values import MissingValueScan
from nearkin.simd.isa import INSTRUCTION_SETS, runnable
from tests.search import cases
from tests.search.forced import forced_index


def blanked(values, share, marker=np.nan):
    values = values.astype(np.result_type(values.dtype, marker))
    values[np.random.default_rng(len(values)).random(values.shape) < share] = marker
    return values


def assert_same_as_direct(rows, queries, k, isa=None, **params):
    direct = forced_index(Direct, rows, "nan_euclidean", **params)
    scan = forced_index(MissingValueScan, rows, "nan_euclidean", isa, **params)
    expected = direct.nearest(queries, k)
    np.testing.assert_array_equal(scan.nearest(queries, k), expected)
    np.testing.assert_array_equal(scan.nearest(queries[:1], k), [part[:1] for part in expected])
    radii = np.nan_to_num(expected.distances[:, -1])
    for found, wanted in zip(scan.within(queries, radii), direct.within(queries, radii), strict=True):
        np.testing.assert_array_equal(found, wanted)
    return scan


@pytest.mark.parametrize("kind", [kind for kind in cases.KINDS if kind not in ("tiny", "huge")])
def test_hard_inputs(kind):
    for width, share, k in [(1, 0.3, 5), (3, 0.8, 100), (16, 0.1, 5), (70, 0.8, 1)]:
        assert_same_as_direct(*(blanked(part, share) for part in cases.draw(kind, 500, 25, width)), k)


@pytest.mark.parametrize(("kind", "marker"), [("mass ties", -1), ("float32", 0.1), ("normal", -999.0)])
def test_another_marker_of_missing_values(kind, marker):
    rows, queries = (blanked(part, 0.3, marker) for part in cases.draw(kind, 300, 25, 6))
    assert_same_as_direct(rows, queries, 5, missing_values=marker)


@pytest.mark.parametrize("name", runnable())
def test_ordinary_queries_need_no_retry_and_match_the_definition(name):
    rows, queries = (blanked(part, 0.1) for part in cases.draw("normal", 500, 25, 16))
    rows[:, 3] = np.nan
    scan = assert_same_as_direct(rows, queries, 5, INSTRUCTION_SETS[name])
    assert not scan.planner.retried
    truth = np.sqrt(16 * np.nanmean((rows - queries[:, None]) ** 2, axis=2))
    np.testing.assert_allclose(scan.nearest(queries, 5).distances, np.sort(truth)[:, :5], rtol=1e-12)
