"""The scan that reads its scores twice gives the very lists of measuring every row."""

import numpy as np
import pytest

from nearkin.search.strategies.direct import Direct
from nearkin.search.strategies.scan import ByteScan, ShortScan
from nearkin.search.strategies.two_pass import TwoPassSearcher
from tests.search import cases
from tests.search.forced import forced_index


@pytest.mark.parametrize("strategy", [ByteScan, ShortScan])
@pytest.mark.parametrize("kind", cases.KINDS)
def test_hard_data(kind, strategy):
    for count, k in ((5, 5), (64, 48), (65, 1), (1023, 16), (2100, 17)):
        rows, queries = cases.draw(kind, count, 13, 9)
        index = forced_index(strategy, rows, "euclidean")
        assert isinstance(index.planner.forced.searcher.without_rules(k, len(queries)), TwoPassSearcher)
        found = index.nearest(queries, k)
        np.testing.assert_equal(found, forced_index(Direct, rows, "euclidean").nearest(queries, k))
        cases.assert_matches_oracle(found, queries, rows, "euclidean")
        assert not index.planner.retried
