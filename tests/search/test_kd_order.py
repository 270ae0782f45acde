import numpy as np
import pytest

from nearkin.search import kd_order

STEPS = np.arange(1 << 16)


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).permutation(STEPS),
        STEPS[:50_001],
        -STEPS,
        STEPS % 1024,
        -(STEPS % 4096),
        np.rint(1000 * np.cos(STEPS * np.pi / 2048)),
        STEPS * 0,
    ],
    ids=["shuffled", "rising", "falling", "rising teeth", "falling teeth", "wave", "equal"],
)
def test_cells_on_a_line_do_not_overlap(values):
    order = kd_order(values.astype(np.float32)[:, None], 32, 2)
    np.testing.assert_array_equal(np.sort(order), np.arange(len(values)))
    starts = np.arange(0, len(values), 32)
    lows, highs = (ends.reduceat(values[order], starts) for ends in (np.minimum, np.maximum))
    assert (highs[:-1] <= lows[1:]).all()
