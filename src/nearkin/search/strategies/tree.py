"""A kd-tree for points with few dimensions of their own, stored with 16 tight boxes to a node.

One vector step bounds all the boxes of a node, and a leaf is a panel for the scan's tile.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from nearkin.metrics import Points
from nearkin.metrics.norms import RoughSum
from nearkin.runtime.jit import kernel
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.engine.collector import Pool, Results, Verifier, admit, begin, review
from nearkin.search.engine.kd_order import kd_order
from nearkin.search.engine.panels import Panels, Probes, encode_queries, pack_rows, real_slots
from nearkin.search.engine.quantizer import Coded
from nearkin.search.engine.rows import Source, blocks
from nearkin.search.engine.strategy import Searcher, Task, given_up, new_pool
from nearkin.search.strategies.scan import fit_grid
from nearkin.simd.intrinsics import address_of, call, prefetch, take_smallest
from nearkin.simd.isa import InstructionSet
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import BRANCHES, HIT, LEAF_ROWS, BoxFitter, BoxScores, Floats, Tile

_CACHED_BYTES = 900 << 10  # a smaller tree stays in the cache, in whatever order queries come
_SPARE_BYTES = 32 << 20  # for codes that are only needed a short while


class Nodes(NamedTuple):
    box_routine: int
    leaf_routine: int
    boxes: np.ndarray  # (nodes, bytes): for each axis, the 16 lows and the 16 highs
    firsts: np.ndarray  # each level's first node, from the level above the leaves up
    children: np.ndarray  # the number of boxes on each level


class Tree(Searcher):
    def __init__(self, source: Source, isa: InstructionSet, dtype: np.dtype, threads: int) -> None:
        super().__init__(source)
        self.grid = fit_grid(source, dtype)
        self.arithmetic = kind = Floats(RoughSum(self.grid.space.norm), isa.vector_bits, dtype)
        self.tile = Tile(kind, 1, LEAF_ROWS)
        everyone = source.ids(np.arange(source.count, dtype=np.int32))
        coded = self._encode(len(everyone), lambda span: source.points_to_encode(everyone[span]), threads)
        order = kd_order(coded.codes, LEAF_ROWS, threads)
        ids = everyone[order]
        kept = coded if coded.codes.nbytes <= _SPARE_BYTES else None
        del coded

        def coded_at(span: slice) -> Coded:
            if kept:
                loose = kept.excess[order[span]]
                return Coded(kept.codes, loose, loose, order[span])
            return self.grid.encode(source.points_to_encode(ids[span]))

        self.panels, blur = pack_rows(self.tile, self.grid, ids, coded_at, threads)
        self.bounds = self.grid.bounds(blur)
        levels = _box_levels(self.panels.data, dtype)
        self.nodes = Nodes(compiled(BoxScores(kind)).address, compiled(self.tile).address, *levels)

    def arrange(self, queries: np.ndarray, places: np.ndarray, threads: int, group: int = 128) -> np.ndarray:
        if self.panels.data.nbytes < _CACHED_BYTES or len(places) < 8 * group:
            return places

        def arranged(part: np.ndarray) -> np.ndarray:
            def points_at(span: slice) -> Points:
                block = queries.take(part[span], axis=0)
                return self.source.queries_to_encode(block, self.source.metric.row_statistics(block))

            return part[kd_order(self._encode(len(part), points_at, threads).codes, group, threads)]

        size = _SPARE_BYTES // (self.grid.width * self.grid.dtype.itemsize + 16) + 1
        return np.concatenate([arranged(places[span]) for span in spans(len(places), size)])

    def search(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        return self.search_counting(task)[:2]

    def search_counting(self, task: Task) -> tuple[np.ndarray, np.ndarray, int]:
        """Also returns the number of nodes and leaves visited."""
        verifier, states = self._start(task)
        pool = new_pool(task, states, self.bounds, seats=1)
        points = self.source.queries_to_encode(task.queries.values, task.queries.facts)
        probes, coded = encode_queries(self.tile, self.grid, points)
        path = aligned_empty((len(self.nodes.firsts), BRANCHES), np.int32)
        states["blur"], states["excess"] = coded.blur, coded.excess
        visited = _descend(
            self.nodes, self.panels, probes, path, np.empty(2, HIT), pool, verifier, task.results
        )
        return *given_up(pool.gates, states), visited

    def _encode(self, count: int, points_at: Callable[[slice], Points], threads: int) -> Coded:
        """Float bounds need no row's blur, and of its excess only whether there is any."""
        codes, loose = np.empty((count, self.grid.width), self.grid.dtype), np.empty(count, bool)

        def encode(span: slice) -> None:
            np.greater(self.grid.encode(points_at(span), codes[span]).excess, 0, out=loose[span])

        run_tasks(encode, blocks(count, self.grid.width), threads)
        return Coded(codes, loose, loose)


def _box_levels(leaves: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A node has two ends for each of 16 boxes, so it is as large as a leaf."""
    children = [len(leaves)]
    while children[-1] > BRANCHES:
        children.append(-(-children[-1] // BRANCHES))
    firsts = list(accumulate([0, *children[1:], 1]))
    boxes = aligned_empty((firsts[-1], leaves.shape[1]), np.uint8)
    below, width = leaves, leaves.shape[1] // (LEAF_ROWS * dtype.itemsize)
    for first, stop in pairwise(firsts):
        compiled(BoxFitter(dtype))(below, len(below), width, boxes[first:stop])
        below = boxes[first:stop]
    return boxes, np.array(firsts[:-1]), np.array(children)


@kernel
def _descend(
    nodes: Nodes,
    panels: Panels,
    probes: Probes,
    path: np.ndarray,
    hits: np.ndarray,
    pool: Pool,
    verifier: Verifier,
    results: Results,
) -> int:
    """Visit each query's leaves depth first, nearest box first, while their bound passes the gate."""
    top, visited = len(nodes.firsts) - 1, 0
    for query in range(len(pool.states)):
        if results.k:
            for offset in range(0, min(8 * results.k + 56, 256), 64):
                prefetch(address_of(results.keys) + results.places[query] * results.k * 8 + offset)
                prefetch(address_of(results.rows) + results.places[query] * results.k * 8 + offset)
        begin(pool, results.k, query)
        words = probes.words[query]
        level, node, entering = top, 0, True
        while level <= top:
            keys = path[np.uint64(level)]
            if entering:
                boxes = nodes.boxes[np.uint64(nodes.firsts[np.uint64(level)] + node)]
                call(nodes.box_routine, boxes, panels.steps, words, keys)
                entering, visited = False, visited + 1
            box = take_smallest(keys, pool.gates[query])
            child = node * BRANCHES + box
            if box < 0:
                level, node = level + 1, node // BRANCHES
            elif child >= nodes.children[np.uint64(level)]:
                continue
            elif level:
                level, node, entering = level - 1, child, True
            else:
                visited += 1
                leaf, gate = panels.data[np.uint64(child)], address_of(pool.gates) + 4 * query
                if call(nodes.leaf_routine, leaf, 1, panels.steps, words, probes.offsets, gate, hits):
                    hit, first_slot = hits[0], child * LEAF_ROWS
                    mask = hit.mask & real_slots(panels, first_slot)
                    if admit(pool, results.k, query, hit.scores, panels.rows[first_slot:], mask, LEAF_ROWS):
                        review(pool, verifier, results, query, results.k, False)
        if pool.gates[query] >= 0:
            review(pool, verifier, results, query, results.k, True)
    return visited
