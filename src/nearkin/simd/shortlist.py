"""Generates the routine that descends a kd-tree with a packet of 16 queries, one in each vector lane.

Each query keeps a *shortlist* of its best rows in order, by insertion sort with no branch: a new entry sinks
through the list by min and max. An entry is a *key*: a float32 score whose last bits are replaced by a number
that stands for the row. Keys compare as int32. `search/strategies/tree_shortlist.py` verifies the lists.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from nearkin.simd.boxes import BRANCHES, LEAF_ROWS, box_difference
from nearkin.simd.emit import F32, I32, I64, Code, Value, Variable
from nearkin.simd.tile import Floats

MOST_NUMBERS = 8192  # of rows that one packet can meet; more would leave a score too few bits
NUMBER_MASK = MOST_NUMBERS - 1
_QUERIES = BRANCHES  # in a packet
_ACCUMULATORS = 8  # vectors that are summed side by side, which hides the latency of each
LAST_KEY = 2**31 - 1  # of an empty entry. An ineligible row has it too, but for its number.
_MOST_LEVELS = 8  # of a tree of 2**31 rows


@dataclass(frozen=True)
class PacketDescent:
    """Fills the shortlists from every leaf that could improve any of them."""

    arithmetic: Floats
    # In a filtered search: takes `rules` and a row, and marks the lanes whose lists that row may enter.
    eligible_lanes: Callable[[Value, Value], Value] | None = None

    def write(
        self, code: Code, table: Value, queries: Value, lists: Value, length: Value, ids: Value, rules: Value
    ) -> Value:
        """Fill `lists`, which is (length, queries), and `ids`, which gives the row of each number.

        `table` holds the number of rows, their width, the addresses of the leaves, of their ids and of the
        last three fields of the tree's `Nodes`, and the root's level. Returns 1 if the numbers ran out.
        """
        count, width, *tree = (code.load(table, I64, at=field) for field in range(8))
        shortlists = _Shortlists(self.arithmetic, width, queries, lists, length)
        eligible_lanes = partial(self.eligible_lanes, rules) if self.eligible_lanes else None
        return _Traversal(shortlists, count, tree, ids, eligible_lanes).run()


class _Shortlists:
    """Generates the code that scores a packet's queries, and keeps their lowest keys at `address`."""

    def __init__(
        self, arithmetic: Floats, width: Value, queries: Value, address: Value, length: Value
    ) -> None:
        code = self.code = width.code
        self.arithmetic, self.width, self.queries = arithmetic, width, queries
        self.address, self.length = address, length
        self.rows_at_once = _ACCUMULATORS * arithmetic.lanes // _QUERIES
        code.allow_fused_multiply_add()
        with code.loop(length) as entry:
            code.store(address, code.constant(LAST_KEY, I32, _QUERIES), entry * _QUERIES)

    def query_values(self, axis: Value) -> Value:
        return self.code.load(self.queries, F32, _QUERIES, axis * _QUERIES)

    def last(self) -> Value:
        """Each query's worst key."""
        return self.code.load(self.address, I32, _QUERIES, (self.length - 1) * _QUERIES)

    def scores(self, difference: Callable[[int, Value], Value], count: int) -> list[Value]:
        """The bits of `count` vectors of scores, each summed from `difference(its number, axis)`."""
        totals = [Variable(self.code.constant(0, F32, _QUERIES)) for _ in range(count)]
        with self.code.loop(self.width) as axis:
            for number, total in enumerate(totals):
                total.set(self.arithmetic.add_difference(total.get(), difference(number, axis)))
        return [total.get().view(I32) for total in totals]

    def is_improved_by(self, scores: Value) -> Value:
        """Whether any query's score would enter its list."""
        return _beats(scores, self.last()).bitmask().differs(0)

    def insert(self, scores: list[Value], first: Value, end: Value) -> None:
        """Insert rows whose numbers run from `first`. Numbers from `end` on are padding."""
        code, keys = self.code, []
        for offset, score in enumerate(scores):
            number = (first + offset < end).select(first + offset, LAST_KEY)
            keys.append(Variable(score & (NUMBER_MASK ^ LAST_KEY) | number.to(I32)))
        with code.loop(self.length) as entry:
            held = code.load(self.address, I32, _QUERIES, entry * _QUERIES)
            for key in keys:
                held, sunk = held.apply("smin", key.get()), held.apply("smax", key.get())
                key.set(sunk)
            code.store(self.address, held, entry * _QUERIES)


class _Traversal:
    """Generates the descent: depth first, nearest box first. `path` holds each level's waiting boxes."""

    def __init__(
        self,
        lists: _Shortlists,
        row_count: Value,
        tree: list[Value],
        ids: Value,
        eligible_lanes: Callable[[Value], Value] | None,
    ) -> None:
        code = self.code = lists.code
        self.leaves, self.leaf_ids, self.boxes, self.firsts, self.children, self.top = tree
        self.lists, self.row_count, self.ids, self.eligible_lanes = lists, row_count, ids, eligible_lanes
        self.path = code.stack(4 * BRANCHES * _MOST_LEVELS)
        self.level, self.node, self.numbers_used = map(
            Variable, (self.top, code.constant(0), code.constant(0))
        )

    def run(self) -> Value:
        code, level = self.code, self.level
        self._enter_node()
        with code.repeat(lambda: (level.get() <= self.top) & (self.numbers_used.get() < NUMBER_MASK)):
            keys = code.load(self.path, I32, BRANCHES, level.get() * BRANCHES)
            nearest = keys.fold(Value.minimum)
            with code.either(self.lists.is_improved_by(nearest.splat(_QUERIES))) as (useful, finished):
                with useful:
                    code.store(
                        self.path, keys.differs(nearest).select(keys, LAST_KEY), level.get() * BRANCHES
                    )
                    self._open_box(nearest.to(I64) & (BRANCHES - 1))
                with finished:
                    level.set(level.get() + 1)
                    self.node.set(self.node.get() >> BRANCHES.bit_length() - 1)
        return (level.get() <= self.top).to(I64, signed=False)

    def _node_address(self) -> Value:
        number = self.code.load(self.firsts, I64, at=self.level.get()) + self.node.get()
        return self.boxes + number * self.lists.width * (4 * LEAF_ROWS)

    def _enter_node(self) -> None:
        """Key each box of the node by its lowest score among the queries whose lists it could improve."""
        code, lists = self.code, self.lists
        node, last, boxes = self._node_address(), code.spill(lists.last()), code.lane_numbers(BRANCHES)

        def difference(query: int, axis: Value) -> Value:
            value = code.load(lists.queries, F32, at=axis * _QUERIES + query)
            return box_difference(node, axis, value.splat(BRANCHES), BRANCHES)

        useful = [
            _beats(scores, code.load(last, I32, at=query)).select(scores, LAST_KEY)
            for query, scores in enumerate(lists.scores(difference, _QUERIES))
        ]
        real_boxes = code.load(self.children, I64, at=self.level.get()) - self.node.get() * BRANCHES
        keys = (boxes < real_boxes.to(I32)).select(_least(useful) & -BRANCHES | boxes, LAST_KEY)
        code.store(self.path, keys, self.level.get() * BRANCHES)

    def _open_box(self, box: Value) -> None:
        """Go into a box, unless the lists have improved beyond it since it was keyed."""
        code, lists = self.code, self.lists
        ends, child = self._node_address() + box * 4, self.node.get() * BRANCHES + box
        [scores] = lists.scores(lambda _, axis: box_difference(ends, axis, lists.query_values(axis), 0), 1)
        with code.when(lists.is_improved_by(scores)), code.either(self.level.get() > 0) as (inner, leaf):
            with inner:
                self.level.set(self.level.get() - 1)
                self.node.set(child)
                self._enter_node()
            with leaf:
                self._read_leaf(child * LEAF_ROWS)

    def _read_leaf(self, first_slot: Value) -> None:
        """Score the rows of a leaf. They use up numbers only if one of them enters a list."""
        code, lists, first = self.code, self.lists, self.numbers_used.get()
        code.store(self.ids, code.load(self.leaf_ids, I32, LEAF_ROWS, first_slot), first)
        with code.loop(code.constant(LEAF_ROWS), lists.rows_at_once) as slot:
            rows = self.leaves + (first_slot * lists.width + slot) * 4

            def difference(row: int, axis: Value) -> Value:
                return lists.query_values(axis) - code.load(rows, F32, at=axis * LEAF_ROWS + row)

            scores = lists.scores(difference, lists.rows_at_once)
            with code.when(lists.is_improved_by(_least(scores))):
                scores = [self._if_eligible(score, first + slot + row) for row, score in enumerate(scores)]
                with code.when(lists.is_improved_by(_least(scores))):  # LLVM drops this if nothing changed
                    lists.insert(scores, first + slot, first + self.row_count - first_slot)
                    self.numbers_used.set(first + LEAF_ROWS)

    def _if_eligible(self, scores: Value, number: Value) -> Value:
        """A row's scores, raised out of reach in the lanes for which it is not eligible."""
        if not self.eligible_lanes:
            return scores
        marked = self.code.load(self.ids, I32, at=number).to(I64)
        return self.eligible_lanes(marked.maximum(marked ^ -1)).select(scores, LAST_KEY)


def _beats(scores: Value, last: Value) -> Value:
    """Whether scores are below the last keys, whatever their numbers would be."""
    return (scores | NUMBER_MASK) < last


def _least(vectors: list[Value]) -> Value:
    half = len(vectors) // 2
    return _least(vectors[:half]).minimum(_least(vectors[half:])) if half else vectors[0]
