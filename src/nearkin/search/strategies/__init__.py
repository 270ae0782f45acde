"""The ways to search, a file each, with their costs. `engine/strategy.py` states what one must provide.

`direct.py` is always available, `inverted.py` and `prefix.py` serve sparse rows, and `listed.py` queries with
few eligible rows. The planner picks among FILTERS.
"""

from nearkin.search.engine.strategy import Strategy
from nearkin.search.strategies.cells import ByteCells, ShortCells
from nearkin.search.strategies.missing_values import MissingValueScan
from nearkin.search.strategies.row_scan import RowScan
from nearkin.search.strategies.scan import ByteScan, FloatScan, ShortScan
from nearkin.search.strategies.sketch import LongSketchScan, SketchScan
from nearkin.search.strategies.tree import DoubleKdTree
from nearkin.search.strategies.tree_shortlist import KdTreeWithShortlists

FILTERS: tuple[type[Strategy], ...] = (
    FloatScan,
    MissingValueScan,
    KdTreeWithShortlists,
    DoubleKdTree,
    RowScan,
    ByteScan,
    ShortScan,
    SketchScan,
    LongSketchScan,
    ByteCells,
    ShortCells,
)
