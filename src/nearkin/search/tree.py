"""A kd-tree for points with few dimensions of their own, stored with 16 tight boxes to a node.

One vector step bounds all the boxes of a node, and a leaf is a panel for the scan's tile.
"""

from typing import NamedTuple

import numpy as np

from nearkin.metrics.norms import RoughSum
from nearkin.runtime.jit import kernel
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.collector import Pool, Results, Verifier, admit, begin, digest, review
from nearkin.search.kd_order import kd_order
from nearkin.search.panels import Panels, Probes, encode_queries, pack_rows, round_up
from nearkin.search.scan import fit_grid
from nearkin.search.searcher import Searcher, Task, given_up, new_pool
from nearkin.search.source import BLOCK_VALUES, Source
from nearkin.simd.intrinsics import address_of, call, float_from_bits, lowest_bit, prefetch, take_smallest
from nearkin.simd.isa import InstructionSet
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import BRANCHES, HIT, BoxScores, Floats, Tile

LEAF_ROWS = 32
_CACHED_BYTES = 600 << 10  # a smaller tree stays in the cache, in whatever order queries come
_ARRANGED_GROUP = 128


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
        kind = Floats(RoughSum(self.grid.space.norm), isa.vector_bits, dtype)
        self.tile = Tile(kind, 1, LEAF_ROWS)
        everyone = source.ids(np.arange(len(source), dtype=np.int32))
        ids = everyone[self._order(source.rows, source.facts, everyone, LEAF_ROWS, threads)]
        self.panels, blur = pack_rows(
            self.tile, self.grid, ids, lambda span: source.points(ids[span]), threads
        )
        self.bounds = self.grid.bounds(blur)
        leaves = self.panels.data.view(dtype).reshape(-1, source.width, LEAF_ROWS)
        self.nodes = Nodes(
            compiled(BoxScores(kind)).address, compiled(self.tile).address, *_box_levels(leaves)
        )

    def arrange(self, queries: np.ndarray, places: np.ndarray, threads: int) -> np.ndarray:
        if self.panels.data.nbytes < _CACHED_BYTES or len(places) < 8 * _ARRANGED_GROUP:
            return places
        parts = [places[span] for span in spans(len(places), max(1024, (1 << 22) // (self.grid.width + 1)))]
        return np.concatenate(
            [part[self._order(queries, None, part, _ARRANGED_GROUP, threads)] for part in parts]
        )

    def search(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        return self.search_counting(task)[:2]

    def search_counting(self, task: Task) -> tuple[np.ndarray, np.ndarray, int]:
        """Also returns the number of leaves visited."""
        verifier, states = self._start(task)
        pool = new_pool(task, states, self.bounds, seats=1)
        points = self.source.place(task.queries.values, task.queries.facts)
        probes, coded = encode_queries(self.tile, self.grid, points, self.grid.width)
        path = np.empty((len(self.nodes.firsts), BRANCHES), np.int32)
        visited = _descend(
            self.nodes,
            self.panels,
            probes,
            coded.blur,
            coded.excess,
            path,
            np.empty(2, HIT),
            pool,
            verifier,
            task.results,
        )
        return *given_up(pool.gates, states), visited

    def _order(
        self, rows: np.ndarray, facts: np.ndarray | None, ids: np.ndarray, group: int, threads: int
    ) -> np.ndarray:
        codes = np.empty((len(ids), self.grid.width), self.grid.dtype)

        def encode(span: slice) -> None:
            block = rows.take(ids[span], axis=0)
            known = self.source.metric.facts(block) if facts is None else facts.take(ids[span], axis=0)
            self.grid.encode(self.source.place(block, known), codes[span])

        run_tasks(encode, spans(len(ids), BLOCK_VALUES // self.grid.width + 1), threads)
        return kd_order(codes, group, threads)


def _box_levels(leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    children = [len(leaves)]
    while children[-1] > BRANCHES:
        children.append(-(-children[-1] // BRANCHES))
    firsts = np.cumsum([0, *children[1:], 1])
    width = leaves.shape[1]
    boxes = aligned_empty((int(firsts[-1]), width, 2, BRANCHES), leaves.dtype)
    lows = highs = leaves
    for level in range(len(children)):
        nodes = boxes[firsts[level] : firsts[level + 1]]
        _bound(lows, highs, nodes)
        lows, highs = nodes[:, :, 0], nodes[:, :, 1]
    return boxes.reshape(len(boxes), -1).view(np.uint8), firsts[:-1], np.array(children)


def _bound(lows: np.ndarray, highs: np.ndarray, nodes: np.ndarray) -> None:
    """Fill nodes with a box around each child. Spare boxes repeat the last child's."""
    padded = np.minimum(np.arange(round_up(len(lows), BRANCHES)), len(lows) - 1)
    for side, ends in enumerate((lows.min(axis=2), highs.max(axis=2))):
        nodes[:, :, side] = ends[padded].reshape(len(nodes), BRANCHES, -1).transpose(0, 2, 1)


@kernel
def _descend(
    nodes: Nodes,
    panels: Panels,
    probes: Probes,
    blur: np.ndarray,
    excess: np.ndarray,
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
        begin(pool, results.k, query, blur[query], excess[query])
        words = probes.words[query]
        level, node = top, 0
        call(nodes.box_routine, nodes.boxes[nodes.firsts[top]], panels.steps, words, path[top])
        while level <= top:
            key = take_smallest(path[level])
            child = node * BRANCHES + (key & (BRANCHES - 1))
            if not float_from_bits(key & -BRANCHES) <= pool.gates[query]:
                level, node = level + 1, node // BRANCHES
            elif child >= nodes.children[level]:
                continue
            elif level:
                level, node = level - 1, child
                call(
                    nodes.box_routine,
                    nodes.boxes[nodes.firsts[level] + node],
                    panels.steps,
                    words,
                    path[level],
                )
            else:
                visited += 1
                if call(
                    nodes.leaf_routine,
                    panels.data[child],
                    1,
                    panels.steps,
                    words,
                    probes.offsets,
                    pool.gates[query:],
                    hits,
                ):
                    hit = hits[0]
                    mask = hit.mask & ((1 << min(len(panels.rows) - child * LEAF_ROWS, LEAF_ROWS)) - 1)
                    while mask:
                        lane = lowest_bit(mask)
                        mask &= mask - 1
                        admit(pool, query, hit.scores[lane], panels.rows[child * LEAF_ROWS + lane])
                    digest(pool, verifier, results, query)
        if pool.gates[query] >= 0:
            review(pool, verifier, results, query, True)
    return visited
