"""A float32 scan of the rows where they lie. With nothing to build, it suits few queries and wide rows."""

from dataclasses import replace

import numpy as np

from nearkin.metrics.norms import RoughSum
from nearkin.search.engine.panels import Panels, Probes, marked_ids
from nearkin.search.engine.quantizer import SINGLE, Coded, Grid
from nearkin.search.engine.rows import Source
from nearkin.search.engine.strategy import Task
from nearkin.search.strategies.scan import Scan, SecondLook
from nearkin.simd.isa import InstructionSet
from nearkin.simd.routine import address
from nearkin.simd.row_tile import ROW_PANEL, RowTile
from nearkin.simd.tile import Floats, Tile

_PANEL_ROWS = 32
_FACTOR_DRIFT = 2.0**-23  # rounding a row's factor to float32, and then its product
_FACTORS = 1e-30, 1e30


def can_glance(source: Source) -> bool:
    """Whether the rows are their own points, but for a factor that float32 holds."""
    if source.members is not None or source.space is None:
        return False
    if not source.space.scaled:
        return source.space.transform is None
    lowest = source.facts.min() or source.facts.min(initial=1, where=source.facts > 0)
    return bool(_FACTORS[0] < lowest and source.facts.max() < _FACTORS[1])


class Glance(Scan):
    is_shuffled = False

    def __init__(self, source: Source, isa: InstructionSet) -> None:
        assert source.space
        super().__init__(source)
        rows, scaled = source.rows, source.space.scaled
        space = (
            replace(source.space, rounding_error=source.space.rounding_error + _FACTOR_DRIFT)
            if scaled
            else source.space
        )
        self.grid = Grid(space, SINGLE, np.zeros(source.width), 1.0)
        self.bounds = self.grid.bounds(0.0)
        kind = Floats(RoughSum(space.norm), isa.vector_bits, SINGLE)
        self.tile = RowTile(kind, isa.tile_queries, _PANEL_ROWS, isa.tile_vectors, rows.dtype, scaled)
        firsts = np.arange(0, len(rows), _PANEL_ROWS)
        panels = np.empty(len(firsts), ROW_PANEL)
        panels["rows"] = address(rows) + firsts * rows[0].nbytes
        panels["factors"] = address(source.facts) + firsts * 8
        panels["last"] = len(rows) - 1 - firsts
        ids = np.arange(len(rows), dtype=np.int32)
        ids = marked_ids(ids, source.facts[:, 0] == 0 if scaled else np.zeros(1, bool))
        self.panels = Panels(panels[:, None].view(np.uint8), source.width, _PANEL_ROWS, ids)

    @property
    def panel_bytes(self) -> int:
        return _PANEL_ROWS * self.source.rows[0].nbytes

    def _encode(self, task: Task, tile: Tile) -> tuple[Probes, Coded, SecondLook]:
        probes, coded, look = super()._encode(task, tile)
        # The rows are not clamped, so a query that is may have moved away from them.
        return probes, coded._replace(blur=np.where(coded.excess > 0, np.inf, coded.blur)), look
