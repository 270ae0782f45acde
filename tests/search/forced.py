"""Indexes held to one strategy, whatever the planner would pick. Every filter of norms is among them."""

from nearkin.metrics import resolve_metric
from nearkin.search import accept_rows
from nearkin.search.engine.rows import TrainingRows
from nearkin.search.indexes.dense import DenseIndex
from nearkin.search.strategies import FILTERS
from nearkin.search.strategies.direct import Direct
from nearkin.search.strategies.missing_values import MissingValueScan
from nearkin.search.strategies.scan import ByteScan
from nearkin.search.strategies.sketch import LongSketchScan, SketchScan
from nearkin.search.strategies.tree import KdTree
from nearkin.search.strategies.tree_shortlist import KdTreeWithShortlists


class AlwaysShortlists(KdTreeWithShortlists):
    """Uses packets however few the queries are."""

    def suits_packets(self, k, queries):
        return k > 0


class NarrowSketchScan(SketchScan):
    """Also takes rows that are too narrow for a sketch to pay, which keeps tests quick."""

    @classmethod
    def applies(cls, training):
        return ByteScan.applies(training) and not training.space.packed and training.width >= 16


class NarrowLongSketchScan(LongSketchScan):
    @classmethod
    def applies(cls, training):
        return NarrowSketchScan.applies(training) and training.space.norm.p == 2


# The scan for missing values takes one metric only, and is tested in test_missing_values.py.
_STAND_INS = {
    MissingValueScan: [],
    KdTreeWithShortlists: [KdTree, AlwaysShortlists],
    SketchScan: [NarrowSketchScan],
    LongSketchScan: [NarrowLongSketchScan],
}
TESTED_FILTERS = [tested for strategy in FILTERS for tested in _STAND_INS.get(strategy, [strategy])]
STRATEGIES = [Direct, *TESTED_FILTERS]


def applies(strategy, rows, metric, **params):
    return strategy.applies(TrainingRows(rows, resolve_metric(metric, params)))


def forced_index(strategy, rows, metric, isa=None, **params):
    metric = resolve_metric(metric, params)
    return DenseIndex(accept_rows(rows, metric), metric, threads=2, strategy=strategy, isa=isa)
