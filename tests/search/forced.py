"""Indexes held to one way of searching, whatever the planner would pick."""

import math

from nearkin.metrics import resolve_metric
from nearkin.search.dense import DenseIndex
from nearkin.search.grid import BYTES, DOUBLE, SINGLE
from nearkin.search.planner import DirectOption, ScanOption, SketchOption, TreeOption
from nearkin.search.values import accept_rows
from nearkin.simd.isa import chosen

WAYS = {
    "direct": DirectOption,
    "bytes": lambda source, isa: ScanOption(source, isa, BYTES),
    "floats": lambda source, isa: ScanOption(source, isa, SINGLE),
    "sketch": SketchOption,
    "tree": lambda source, isa: TreeOption(source, isa, SINGLE),
    "double tree": lambda source, isa: TreeOption(source, isa, DOUBLE),
}


def forced_index(way, rows, metric, isa=None, **params):
    metric = resolve_metric(metric, params)
    index = DenseIndex(accept_rows(rows, metric), metric, None, 2)
    option = WAYS[way](index.planner.source, isa or chosen())
    searcher = option.build(2)
    direct = index.planner.direct
    index.stepped_down = 0

    def choose(queries, places, k, threads, precision):
        index.stepped_down += len(places) if precision else 0
        return (direct, direct.searcher) if precision else (option, searcher)

    index.planner.choose = choose
    index.planner.budget = lambda *_: math.inf
    index.planner.is_trivial = lambda _: False
    return index
