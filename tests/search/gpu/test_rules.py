"""The GPU honours the rules of a filtered search."""

import numpy as np
import pytest

from nearkin.metrics import resolve_metric
from nearkin.search import build_index
from nearkin.search.subsets import SubsetCost
from tests.oracle import search as oracle
from tests.search.cases import draw
from tests.search.rules import COMBINATIONS, check_index, draw_rules


@pytest.mark.parametrize("names", [*COMBINATIONS[:4], COMBINATIONS[-1]], ids="+".join)
def test_only_eligible_rows_are_found(names):
    rows, queries = draw("mass ties", 200, 6, 5)
    index = build_index(rows, resolve_metric("euclidean"), device="cuda")
    if len(names) > 1:
        index._subset_cost = SubsetCost(pairs_per_row=1)
    rules = draw_rules(np.random.default_rng(1), names, 200, 6)
    check_index(index, queries, oracle.distance_matrix(queries, rows), rules, 5, radius=1.5)
