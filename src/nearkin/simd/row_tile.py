"""A tile that reads the training rows in place, for searches with too few queries to repay packing them.

Where a `Tile` has one row in each lane of a vector, this one has consecutive columns of one row, and reduces
the lanes at the end.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.simd.emit import F32, F64, I64, Code, Value, Variable, element_of, unzip
from nearkin.simd.tile import Floats, Tile

# Describes a panel: the addresses of its first row and of that row's factor, and the index of its last row.
ROW_PANEL = np.dtype([("rows", "i8"), ("factors", "i8"), ("last", "i8")])
_COLUMNS_AT_ONCE = 768  # this much of each query stays in the L1 cache while a panel is read


@dataclass(frozen=True)
class RowTile(Tile):
    """Reads rows of `dtype` as float32. With `scaled`, each row is first multiplied by its own factor."""

    arithmetic: Floats
    rows_at_once: int
    dtype: np.dtype
    scaled: bool

    @property
    def padding(self) -> int:
        return 4 * self.arithmetic.lanes  # so that no load of a query spans two cache lines

    def totals(
        self, code: Code, panels: Value, number: Value, width: Value, words: Value
    ) -> list[list[Value]]:
        arithmetic, lanes, at_once = self.arithmetic, self.arithmetic.lanes, self.rows_at_once
        combine, groups = arithmetic.add_difference.combine, self.panel_rows // at_once
        rows, factors, last = (code.load(panels, I64, at=3 * number + field) for field in range(3))
        query_bytes = (4 * width + (self.padding - 1)) & -self.padding
        partial_sums = code.stack(4 * lanes * groups * self.queries)
        with code.loop(code.constant(groups * self.queries)) as at:
            code.store(partial_sums, arithmetic.start(code, rows), at * lanes)
        with code.loop(width, _COLUMNS_AT_ONCE) as column, code.loop(code.constant(groups)) as group:
            slots = [(group * at_once + offset).minimum(last) for offset in range(at_once)]
            readers = [self._reader(code, rows, factors, width, slot) for slot in slots]
            running = [[Variable(arithmetic.start(code, rows)) for _ in slots] for _ in range(self.queries)]

            def add(at: Value, mask: Value | None) -> None:
                values = [read(column + at, mask) for read in readers]
                for query, totals in enumerate(running):
                    query_values = code.load(words + query_bytes * query, F32, lanes, column + at)
                    for total, value in zip(totals, values, strict=True):
                        total.set(arithmetic.add(total.get(), value, query_values))

            code.over_lanes((width - column).minimum(_COLUMNS_AT_ONCE), lanes, add)
            for query, totals in enumerate(running):
                folded = _fold_side_by_side([total.get() for total in totals], combine)
                at = (group + query * groups) * lanes
                code.store(partial_sums, combine(code.load(partial_sums, F32, lanes, at), folded), at)
        stored = [code.load(partial_sums, F32, lanes, at * lanes) for at in range(groups * self.queries)]
        step = lanes // at_once
        return [
            [_fold_side_by_side(stored[at : at + step], combine) for at in range(first, first + groups, step)]
            for first in range(0, len(stored), groups)
        ]

    def _reader(
        self, code: Code, rows: Value, factors: Value, width: Value, slot: Value
    ) -> Callable[[Value, Value | None], Value]:
        """Return a function that loads one vector of a row, and prefetches the rows to come."""
        row = rows + slot * width * self.dtype.itemsize
        prefetched = row + (width * (2 * self.rows_at_once * self.dtype.itemsize)).maximum(4096)
        working = F64 if self.dtype.itemsize == 8 else F32  # a float64 row may overflow float32 until scaled
        factor = code.load(factors, F64, at=slot).to(working) if self.scaled else None

        def read(at: Value, mask: Value | None) -> Value:
            for line in range(0, self.arithmetic.lanes * self.dtype.itemsize, 64):
                code.prefetch(prefetched + at * self.dtype.itemsize + line)
            values = code.load(row, element_of(self.dtype), self.arithmetic.lanes, at, mask)
            values = values.to(working, signed=self.dtype.kind == "i")
            return (values if factor is None else values * factor).to(F32)

        return read


def _fold_side_by_side(vectors: list[Value], combine: Callable[[Value, Value], Value]) -> Value:
    """Reduce n vectors (a power of two) to one, in which each has 1 / n of the lanes, in order."""
    if len(vectors) == 1:
        return vectors[0]
    half = len(vectors) // 2
    return combine(*unzip(*(_fold_side_by_side(part, combine) for part in (vectors[:half], vectors[half:]))))
