"""The tile turned around, for few rows: each lane is a query, and keeps its own best rows in order."""

from dataclasses import dataclass

from nearkin.simd.emit import I32, Code, Value, Variable
from nearkin.simd.tile import Floats

_ROWS_AT_ONCE = 4
_VECTORS = 2
_LAST_KEY = 2**31 - 1


@dataclass(frozen=True)
class Shortlister:
    arithmetic: Floats

    @property
    def panel_queries(self) -> int:
        return _VECTORS * self.arithmetic.lanes

    def write(
        self,
        code: Code,
        rows: Value,
        count: Value,
        width: Value,
        queries: Value,
        row_mask: Value,
        length: Value,
        lists: Value,
    ) -> None:
        """Fill `lists`, (length, panel_queries), with the lowest keys of a panel of queries, in order.

        A key is a float32 score whose bits `row_mask` are replaced by the number of its row.
        """
        code.allow_fused_multiply_add()
        kind, vectors = self.arithmetic, range(0, self.panel_queries, self.arithmetic.lanes)
        score_bits = (row_mask ^ _LAST_KEY).to(I32)
        with code.loop(length * self.panel_queries, kind.lanes) as at:
            code.store(lists, code.constant(_LAST_KEY, I32, kind.lanes), at)
        with code.loop(count, _ROWS_AT_ONCE) as first:
            numbers = [first + offset for offset in range(_ROWS_AT_ONCE)]
            addresses = [rows + number.minimum(count - 1) * width * 4 for number in numbers]
            numbers = [(number < count).select(number, _LAST_KEY) for number in numbers]
            totals = [[Variable(kind.start(code, rows)) for _ in numbers] for _ in vectors]
            with code.loop(width) as axis:
                values = [kind.query(code, address + axis * 4) for address in addresses]
                for lane, own in zip(vectors, totals, strict=True):
                    asked = kind.rows(code, queries + (axis * self.panel_queries + lane) * 4)
                    for total, value in zip(own, values, strict=True):
                        total.set(kind.add(total.get(), asked, value))
            keys = [
                [
                    Variable(total.get().view(I32) & score_bits | number.to(I32))
                    for total, number in zip(own, numbers, strict=True)
                ]
                for own in totals
            ]
            with code.loop(length) as place:
                for lane, sinking in zip(vectors, keys, strict=True):
                    held = code.load(lists, I32, kind.lanes, place * self.panel_queries + lane)
                    for key in sinking:
                        held, sunk = held.apply("smin", key.get()), held.apply("smax", key.get())
                        key.set(sunk)
                    code.store(lists, held, place * self.panel_queries + lane)
