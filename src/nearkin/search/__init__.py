"""Exact nearest-neighbour search. Start at `index.py`, which states what every index answers."""

from nearkin.search.duplicates import find_duplicates
from nearkin.search.eligibility import Eligibility
from nearkin.search.engine.kd_order import kd_order
from nearkin.search.engine.rows import BLOCK_VALUES, round_up, scattered
from nearkin.search.index import (
    TIE_BAND,
    Index,
    Matches,
    Neighbors,
    Tally,
    Visitor,
    merge,
    offsets_of,
    ragged_range,
    subtract_own,
)
from nearkin.search.indexes.build import build_index
from nearkin.search.indexes.precomputed import PrecomputedIndex, fewest_stored, require_stored
from nearkin.search.indexes.segmented import stacked, take_rows, with_rows, without_rows
from nearkin.search.values import EXACT_INTEGERS, accept_queries, accept_rows, is_sparse

__all__ = [
    "BLOCK_VALUES",
    "EXACT_INTEGERS",
    "TIE_BAND",
    "Eligibility",
    "Index",
    "Matches",
    "Neighbors",
    "PrecomputedIndex",
    "Tally",
    "Visitor",
    "accept_queries",
    "accept_rows",
    "build_index",
    "fewest_stored",
    "find_duplicates",
    "is_sparse",
    "kd_order",
    "merge",
    "offsets_of",
    "ragged_range",
    "require_stored",
    "round_up",
    "scattered",
    "stacked",
    "subtract_own",
    "take_rows",
    "with_rows",
    "without_rows",
]
