"""The tile for points with missing values, which are NaN. It scores the columns that both points have."""

from dataclasses import dataclass

import numpy as np

from nearkin.simd.emit import F32, Code, Value, concatenate
from nearkin.simd.tile import Floats, Tile


@dataclass(frozen=True)
class SharedSums(Floats):
    """A total is two float32 vectors in one: the sums over the shared columns, and their counts."""

    def start(self, code: Code, address: Value) -> Value:
        return code.constant(0, F32, 2 * self.lanes)

    def add(self, total: Value, rows: Value, query: Value) -> Value:
        difference, sums, counts = rows - query, total[: self.lanes], total[self.lanes :]
        shared = difference.equals(difference)
        return concatenate(
            [shared.select(self.add_difference(sums, difference), sums), shared.select(counts + 1, counts)]
        )


@dataclass(frozen=True)
class MissingValueTile(Tile):
    """Scales each of the `SharedSums` up to all columns. A pair that shares none scores infinity."""

    def totals(
        self, code: Code, panels: Value, number: Value, steps: Value, words: Value
    ) -> list[list[Value]]:
        def scaled(total: Value) -> Value:
            sums, counts = total[: self.arithmetic.lanes], total[self.arithmetic.lanes :]
            return (counts > 0).select(sums / counts * steps.to(F32), np.inf)

        return [list(map(scaled, line)) for line in super().totals(code, panels, number, steps, words)]
