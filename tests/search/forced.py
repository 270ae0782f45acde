"""Indexes held to one way of searching, whatever the planner would pick."""

import math

from nearkin.metrics import resolve_metric
from nearkin.search.engine.planner import Plan
from nearkin.search.engine.quantizer import BYTES, DOUBLE, SHORTS, SINGLE
from nearkin.search.engine.rows import Source
from nearkin.search.indexes.dense import DenseIndex
from nearkin.search.strategies.options import (
    DirectOption,
    GlanceOption,
    ScanOption,
    ShortlistOption,
    SketchOption,
    TreeOption,
)
from nearkin.search.strategies.row_scan import can_glance
from nearkin.search.strategies.shortlist import TreeShortlist
from nearkin.search.values import accept_rows
from nearkin.simd.isa import chosen

WAYS = {
    "direct": DirectOption,
    "bytes": lambda source, isa: ScanOption(source, isa, BYTES),
    "shorts": lambda source, isa: ScanOption(source, isa, SHORTS),
    "shortlist": ShortlistOption,
    "floats": lambda source, isa: ScanOption(source, isa, SINGLE),
    "glance": GlanceOption,
    "sketch": SketchOption,
    "tree": lambda source, isa: TreeOption(source, isa, SINGLE),
    "tree shortlist": lambda source, isa: TreeOption(source, isa, SINGLE),
    "double tree": lambda source, isa: TreeOption(source, isa, DOUBLE),
}


def applies(way, rows, metric, **params):
    if metric == "hamming":
        return way in ("direct", "bytes")
    if way == "glance":
        return can_glance(Source(rows, resolve_metric(metric, params), None, 1))
    if way == "shorts":
        return metric != "manhattan" and rows.shape[1] <= 32_768
    return {
        "sketch": 16 <= rows.shape[1] <= 32_768,
        "bytes": rows.shape[1] <= 32_768,
        "shortlist": len(rows) <= 2048,
    }.get(way, True)


def forced_index(way, rows, metric, isa=None, **params):
    metric = resolve_metric(metric, params)
    index = DenseIndex(accept_rows(rows, metric), metric, None, 2)
    option = WAYS[way](index.planner.source, isa or chosen())
    searcher = option.build(2)
    if way == "tree shortlist":
        searcher = TreeShortlist(searcher)
        option.serves = lambda _, k: k > 0
    direct = index.planner.direct
    index.stepped_down = 0

    def choose(queries, places, k, threads, precision):
        index.stepped_down += len(places) if precision else 0
        if precision or not option.serves(option.precision, k):
            return Plan(direct.searcher, direct.cost(k or 1, len(places)), math.inf, direct.precision + 1)
        return Plan(searcher, option.cost(k or 1, len(places)), math.inf, option.precision + 1)

    index.planner.choose = choose
    index.planner.is_trivial = lambda _: False
    return index
