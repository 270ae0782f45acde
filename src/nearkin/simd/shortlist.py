"""The tile turned around: each lane is a query, and keeps its own best rows in order, with no branch.

A list holds keys: float32 scores whose last bits are replaced by a number that stands for the row.
"""

from collections.abc import Callable
from dataclasses import dataclass

from nearkin.simd.emit import F32, I32, I64, Code, Value, Variable
from nearkin.simd.tile import BRANCHES, LEAF_ROWS, Floats, box_gap

_TOTALS = 8  # vectors, which is enough to hide the latency of each
_LAST_KEY = 2**31 - 1
_MOST_LEVELS = 8  # of nodes above 2**31 rows


@dataclass(frozen=True)
class TableLister:
    """Lists from all rows of a small table. A row's number is its position."""

    arithmetic: Floats

    @property
    def lanes(self) -> int:
        return 2 * self.arithmetic.lanes

    def write(self, code: Code, table: Value, queries: Value, lists: Value, length: Value, _: Value) -> None:
        """`table` is as `_Lists` takes it, and then the address of the rows."""
        best, rows = _Lists(self, table, queries, lists, length), code.load(table, I64, at=3)
        with code.loop(best.count, best.at_once) as first:
            numbers = [(first + offset).minimum(best.count - 1) for offset in range(best.at_once)]
            starts = [rows + number * best.width * 4 for number in numbers]
            scores = best.scores(lambda row, axis: best.asked(axis) - code.load(starts[row], F32, at=axis))
            best.insert(scores, first, best.count)


@dataclass(frozen=True)
class TreeLister:
    """Lists from those leaves of a tree that any of the queries, which should lie together, has a use for."""

    arithmetic: Floats
    lanes = BRANCHES

    def write(
        self, code: Code, table: Value, queries: Value, lists: Value, length: Value, ids: Value
    ) -> Value:
        """A row's number is its place in `ids`, which this fills. Returns 1 if the numbers ran out."""
        return _Descent(_Lists(self, table, queries, lists, length), table, ids).run()


class _Lists:
    """The lowest keys of a panel of queries, as (length, lanes) at `address`."""

    def __init__(
        self, lister: TableLister | TreeLister, table: Value, queries: Value, address: Value, length: Value
    ) -> None:
        """`table` starts with the number of rows, their width, and the mask of a key's number."""
        code = self.code = table.code
        self.count, self.width, self.mask = (code.load(table, I64, at=field) for field in range(3))
        self.kind, self.lanes, self.queries = lister.arithmetic, lister.lanes, queries
        self.address, self.length, self.at_once = address, length, _TOTALS * self.kind.lanes // self.lanes
        code.allow_fused_multiply_add()
        with code.loop(length) as place:
            code.store(address, code.constant(_LAST_KEY, I32, self.lanes), place * self.lanes)

    def asked(self, axis: Value) -> Value:
        return self.code.load(self.queries, F32, self.lanes, axis * self.lanes)

    def last(self) -> Value:
        return self.code.load(self.address, I32, self.lanes, (self.length - 1) * self.lanes)

    def scores(self, gap: Callable[[int, Value], Value], count: int = 0) -> list[Value]:
        """The bits of `at_once` or `count` vectors of scores, from `gap(which of them, axis)`."""
        totals = [Variable(self.code.constant(0, F32, self.lanes)) for _ in range(count or self.at_once)]
        with self.code.loop(self.width) as axis:
            for which, total in enumerate(totals):
                total.set(self.kind.add_gap(total.get(), gap(which, axis)))
        return [total.get().view(I32) for total in totals]

    def beats(self, scores: Value, last: Value) -> Value:
        """A score that differs from the last only in the bits of a number is left out, like a higher one."""
        return (scores | self.mask.to(I32)) < last

    def wants(self, scores: Value) -> Value:
        """Whether any query would list its own of these."""
        return self.beats(scores, self.last()).bitmask().differs(0)

    def insert(self, scores: list[Value], first: Value, end: Value) -> None:
        """Take rows whose numbers run from `first`. Those from `end` on are padding."""
        code, keys = self.code, []
        for offset, score in enumerate(scores):
            number = (first + offset < end).select(first + offset, _LAST_KEY)
            keys.append(Variable(score & (self.mask ^ _LAST_KEY).to(I32) | number.to(I32)))
        with code.loop(self.length) as place:
            held = code.load(self.address, I32, self.lanes, place * self.lanes)
            for key in keys:
                held, sunk = held.apply("smin", key.get()), held.apply("smax", key.get())
                key.set(sunk)
            code.store(self.address, held, place * self.lanes)


class _Descent:
    """Depth first, nearest box first. `path` keeps the keys of the boxes that wait on each level."""

    def __init__(self, best: _Lists, table: Value, ids: Value) -> None:
        code = self.code = best.code
        fields = (code.load(table, I64, at=field) for field in range(3, 9))
        self.leaves, self.leaf_ids, self.boxes, self.firsts, self.children, self.top = fields
        self.best, self.ids, self.path = best, ids, code.stack(4 * BRANCHES * _MOST_LEVELS)
        self.level, self.node, self.used = map(Variable, (self.top, code.constant(0), code.constant(0)))

    def run(self) -> Value:
        code, best, level = self.code, self.best, self.level
        self._enter()
        with code.repeat(lambda: (level.get() <= self.top) & (self.used.get() < best.mask)):
            keys = code.load(self.path, I32, BRANCHES, level.get() * BRANCHES)
            nearest = keys.fold(Value.minimum)
            with code.either(best.wants(nearest.splat(best.lanes))) as (wanted, finished):
                with wanted:
                    code.store(
                        self.path, keys.differs(nearest).select(keys, _LAST_KEY), level.get() * BRANCHES
                    )
                    self._open(nearest.to(I64) & (BRANCHES - 1))
                with finished:
                    level.set(level.get() + 1)
                    self.node.set(self.node.get() >> BRANCHES.bit_length() - 1)
        return (level.get() <= self.top).to(I64, signed=False)

    def _node_address(self) -> Value:
        number = self.code.load(self.firsts, I64, at=self.level.get()) + self.node.get()
        return self.boxes + number * self.best.width * (4 * LEAF_ROWS)

    def _enter(self) -> None:
        """Key each box of the node by its least score with a query that has a use for it."""
        code, best = self.code, self.best
        node, last, boxes = self._node_address(), code.spill(best.last()), code.lane_numbers(BRANCHES)

        def gap(query: int, axis: Value) -> Value:
            value = code.load(best.queries, F32, at=axis * best.lanes + query)
            return box_gap(node, axis, value.splat(BRANCHES), BRANCHES)

        useful = [
            best.beats(scores, code.load(last, I32, at=query)).select(scores, _LAST_KEY)
            for query, scores in enumerate(best.scores(gap, best.lanes))
        ]
        left = code.load(self.children, I64, at=self.level.get()) - self.node.get() * BRANCHES
        keys = (boxes < left.to(I32)).select(_least(useful) & -BRANCHES | boxes, _LAST_KEY)
        code.store(self.path, keys, self.level.get() * BRANCHES)

    def _open(self, box: Value) -> None:
        """Go into a box, unless the lists have improved past it since it was keyed."""
        code, best = self.code, self.best
        ends, child = self._node_address() + box * 4, self.node.get() * BRANCHES + box
        [scores] = best.scores(lambda _, axis: box_gap(ends, axis, best.asked(axis), 0), 1)
        with code.when(best.wants(scores)), code.either(self.level.get() > 0) as (inner, leaf):
            with inner:
                self.level.set(self.level.get() - 1)
                self.node.set(child)
                self._enter()
            with leaf:
                self._read(child * LEAF_ROWS)

    def _read(self, first_slot: Value) -> None:
        """A leaf uses up numbers only if a row of it enters a list."""
        code, best, first = self.code, self.best, self.used.get()
        code.store(self.ids, code.load(self.leaf_ids, I32, LEAF_ROWS, first_slot), first)
        with code.loop(code.constant(LEAF_ROWS), best.at_once) as slot:
            rows = self.leaves + (first_slot * best.width + slot) * 4
            scores = best.scores(
                lambda row, axis: best.asked(axis) - code.load(rows, F32, at=axis * LEAF_ROWS + row)
            )
            with code.when(best.wants(_least(scores))):
                best.insert(scores, first + slot, first + best.count - first_slot)
                self.used.set(first + LEAF_ROWS)


def _least(vectors: list[Value]) -> Value:
    half = len(vectors) // 2
    return _least(vectors[:half]).minimum(_least(vectors[half:])) if half else vectors[0]
