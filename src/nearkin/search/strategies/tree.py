"""A kd-tree (Friedman, Bentley and Finkel, 1977), for points that vary in few directions.

It is stored as a wide bounding-volume hierarchy. A node holds the tight boxes of 16 children, so one vector
step bounds them all. A leaf is a panel of 32 rows, which the scan's tile scores. The tree is complete, so it
needs no pointers: the children of node n are numbers 16 n to 16 n + 15 on the level below.
"""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from nearkin.metrics import Points
from nearkin.metrics.norms import RoughSum
from nearkin.runtime.jit import kernel
from nearkin.runtime.threads import run_tasks, spans
from nearkin.search.engine.collector import (
    CandidatePool,
    ResultBuffers,
    Verifier,
    add_hits,
    new_pool,
    prune,
    start_query,
)
from nearkin.search.engine.kd_order import kd_order
from nearkin.search.engine.panels import Panels, QueryCodes, filled_slots, pack_queries, pack_rows
from nearkin.search.engine.quantizer import DOUBLE, SINGLE, Quantized, Quantizer
from nearkin.search.engine.rows import TrainingRows, blocks
from nearkin.search.engine.strategy import (
    FILTER_CALL_COST,
    DenseSearcher,
    Outcome,
    Precision,
    Searcher,
    Strategy,
    Task,
)
from nearkin.search.index import Neighbors
from nearkin.simd.boxes import BRANCHES, LEAF_ROWS, BoxFitter, BoxScores
from nearkin.simd.intrinsics import address_of, call, prefetch, take_smallest
from nearkin.simd.isa import InstructionSet
from nearkin.simd.routine import aligned_empty, compiled
from nearkin.simd.tile import HIT, Floats, Tile

_CACHED_BYTES = 900 << 10  # a smaller tree stays in the cache, in whatever order the queries come
_SPARE_BYTES = 32 << 20  # for codes that are needed only briefly
_SAMPLE_GROWTH = 8  # from one tree of a trial to the next
_MOST_RANK = 32  # if the points vary in more directions, no box rules anything out


class KdTree(Strategy):
    """The tree on float32 codes. Its cost depends on how many nodes and leaves a query visits."""

    precision, dtype, slow_to_build = Precision.FLOAT32, SINGLE, True
    fixed_build_cost = 150_000

    def __init__(self, training: TrainingRows, isa: InstructionSet) -> None:
        super().__init__(training, isa)
        rows, width = training.count, training.width
        self.nbytes = rows * (width * self.dtype.itemsize * 1.07 + 16)
        self.build_cost = self.fixed_build_cost + rows * (
            30 + 3 * width + 3 * math.log2(1 + rows / LEAF_ROWS)
        )
        self._is_predictable = width <= 4 or rows < 2048
        self._tried_visits: dict[int, float] = {}  # by the bit length of k

    def cost(self, k: int, queries: int) -> float:
        return FILTER_CALL_COST + queries * (
            self._visits(k) * self._visit_cost() + self._cost_of_hits(k, queries)
        )

    def build(self, threads: int) -> Searcher:
        return TreeSearcher(self.training, self.isa, self.dtype, threads)

    def needs_trial(self, k: int) -> bool:
        return not self._is_predictable and k.bit_length() not in self._tried_visits

    def run_trial(self, queries: np.ndarray, k: int, rival_cost: float) -> None:
        self._tried_visits[k.bit_length()] = self._estimate_visits(
            queries, k, rival_cost / self._visit_cost()
        )

    def _cost_of_hits(self, k: int, queries: int) -> float:
        return self.collecting_cost(k, 3 + self.training.width**0.5)

    def _visits(self, k: int) -> float:
        if not self._is_predictable:
            return self._tried_visits.get(k.bit_length(), 5 + k / 8)
        return 3 + min(self.training.count / LEAF_ROWS, (1 + k / 16) * 1.7 ** min(self.training.width, 50))

    def _visit_cost(self) -> float:
        """A leaf serves one query at a time, so reading it costs as much as the arithmetic."""
        reading = 0.007 if self.nbytes < 32 << 20 else 0.04
        return 16 + LEAF_ROWS * self.training.width * self.dtype.itemsize * (self.float_cost / 4 + reading)

    def _estimate_visits(self, queries: np.ndarray, k: int, affordable: float) -> float:
        """Search trees of growing samples, until it is clear whether the visits will be `affordable`."""
        training, rows, width = self.training, self.training.count, self.training.width
        if width <= 12 and rows <= 50_000 and training.effective_rank <= 4:
            return 5 + k / 2  # a trial would cost a tenth of the job, and the tree cannot lose by much
        if width > _MOST_RANK and training.effective_rank > _MOST_RANK:
            return rows / LEAF_ROWS
        results = ResultBuffers.for_nearest(Neighbors.empty(len(queries), k), np.arange(len(queries)))
        task = Task(queries, training.metric.row_statistics(queries), results, None, math.inf)
        size, before = max(768, rows // 128, 4 * k), 0.0
        while True:
            sample = training.sample(size)
            visits = TreeSearcher(sample, self.isa, self.dtype, 1).search_counting(task)[1] / len(queries)
            share = min(1.0, visits * LEAF_ROWS / sample.count)
            # Visits grow as a power of the rows. The power is higher, the more of the tree a query meets.
            # The constants were fitted to normal data of 6 to 13 dimensions.
            growth = 0.65 * math.log(visits / before, _SAMPLE_GROWTH) if before else 0.5 * share**0.8
            likely, worst = (
                visits * (rows / sample.count) ** power
                for power in (max(growth, 0.1) + 0.2 * share**8, max(0.7, share))
            )
            if not likely < affordable < worst or size * _SAMPLE_GROWTH > rows / 4:
                return likely
            size, before = size * _SAMPLE_GROWTH, visits


class DoubleKdTree(KdTree):
    """The tree on float64 codes, for clusters so small and distant that float32 cannot resolve them."""

    precision, dtype, fixed_build_cost = Precision.FLOAT64, DOUBLE, 1_000_000

    def serves(self, precision: int) -> bool:
        """It is built only for queries that a float32 strategy has abandoned."""
        return super().serves(precision) if self.searcher else precision == self.precision


class Nodes(NamedTuple):
    """The levels of the tree. Level 0 is just above the leaves, and the last is the root."""

    box_routine: int
    leaf_routine: int
    boxes: np.ndarray  # (nodes, bytes): for each axis, the 16 lows and then the 16 highs
    firsts: np.ndarray  # where each level starts in `boxes`
    children: np.ndarray  # how many children the nodes of each level have in all


class TreeSearcher(DenseSearcher):
    def __init__(self, training: TrainingRows, isa: InstructionSet, dtype: np.dtype, threads: int) -> None:
        super().__init__(training)
        self.quantizer = Quantizer.for_rows(training, dtype)
        self.bounds = self.quantizer.bounds()
        self.arithmetic = Floats(RoughSum(self.quantizer.space.norm), isa.vector_bits, dtype)
        self.tile = Tile(self.arithmetic, 1, LEAF_ROWS)
        unordered = training.ids(np.arange(training.count, dtype=np.int32))
        codes, clipped = self._quantize(
            len(unordered), lambda span: training.points_to_quantize(unordered[span]), threads
        )
        order = kd_order(codes, LEAF_ROWS, threads)
        ids = unordered[order]
        # Large codes are dropped and computed again, to stay within the memory bound.
        kept = codes if codes.nbytes <= _SPARE_BYTES else None
        del codes

        def quantize_slots(span: slice) -> Quantized:
            if kept is None:
                return self.quantizer.quantize(training.points_to_quantize(ids[span]))
            marks = clipped[order[span]]  # float bounds use no row's errors, only whether it was clipped
            return Quantized(kept, marks, marks, order[span])

        self.panels, _ = pack_rows(self.tile, self.quantizer, ids, quantize_slots, threads)
        routines = compiled(BoxScores(self.arithmetic)).address, compiled(self.tile).address
        self.nodes = Nodes(*routines, *_fit_boxes(self.panels.data, dtype))

    def arrange(self, queries: np.ndarray, indices: np.ndarray, threads: int, group: int = 128) -> np.ndarray:
        """Put nearby queries together, in groups of `group`, so that they find their leaves in the cache."""
        if self.panels.data.nbytes < _CACHED_BYTES or len(indices) < 8 * group:
            return indices

        def arranged(part: np.ndarray) -> np.ndarray:
            def points_at(span: slice) -> Points:
                block = queries.take(part[span], axis=0)
                return self.training.queries_to_quantize(block, self.training.metric.row_statistics(block))

            return part[kd_order(self._quantize(len(part), points_at, threads)[0], group, threads)]

        size = _SPARE_BYTES // (self.quantizer.width * self.quantizer.dtype.itemsize + 16) + 1
        return np.concatenate([arranged(indices[span]) for span in spans(len(indices), size)])

    def search(self, task: Task) -> Outcome:
        return self.search_counting(task)[0]

    def search_counting(self, task: Task) -> tuple[Outcome, int]:
        """Also returns the number of nodes and leaves visited."""
        states = task.new_states()
        points = self.training.queries_to_quantize(task.queries, task.statistics)
        query_codes, quantized = pack_queries(self.tile, self.quantizer, points)
        quantized.note_errors(states)
        pool = new_pool(states, self.bounds, task.results.k, task.budget, one_by_one=True)
        path, hits = aligned_empty((len(self.nodes.firsts), BRANCHES), np.int32), np.empty(2, HIT)
        visits = _descend(
            self.nodes, self.panels, query_codes, path, hits, pool, self.verifier_for(task), task.results
        )
        return Outcome(states["found"], pool.abandoned()), visits

    def _quantize(
        self, count: int, points_at: Callable[[slice], Points], threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Quantize points a block at a time. Returns their codes, and which were clipped."""
        codes, clipped = np.empty((count, self.quantizer.width), self.quantizer.dtype), np.empty(count, bool)

        def quantize(span: slice) -> None:
            np.greater(
                self.quantizer.quantize(points_at(span), codes[span]).clipping_error, 0, out=clipped[span]
            )

        run_tasks(quantize, blocks(count, self.quantizer.width), threads)
        return codes, clipped


def _fit_boxes(leaves: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Build the last three fields of `Nodes`, bottom up. A node takes as many bytes as a leaf."""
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
    queries: QueryCodes,
    path: np.ndarray,
    hits: np.ndarray,
    pool: CandidatePool,
    verifier: Verifier,
    results: ResultBuffers,
) -> int:
    """Branch and bound: go depth first, nearest box first, into the boxes that score within the threshold.

    `path` holds, for each level, the scores of the current node's boxes that have not been entered yet.
    """
    top, visits = len(nodes.firsts) - 1, 0
    for query in range(len(pool.states)):
        if results.k:  # arranged queries write their results all over the output
            for offset in range(0, min(8 * results.k + 56, 256), 64):
                prefetch(address_of(results.keys) + results.query_indices[query] * results.k * 8 + offset)
                prefetch(address_of(results.rows) + results.query_indices[query] * results.k * 8 + offset)
        start_query(pool, results.k, query)
        words = queries.words[query]
        level, node, entering = top, 0, True
        while level <= top:
            box_scores = path[np.uint64(level)]
            if entering:
                boxes = nodes.boxes[np.uint64(nodes.firsts[np.uint64(level)] + node)]
                call(nodes.box_routine, boxes, panels.steps, words, box_scores)
                entering, visits = False, visits + 1
            box = take_smallest(box_scores, pool.thresholds[query])
            child = node * BRANCHES + box
            if box < 0:  # this node is done
                level, node = level + 1, node // BRANCHES
            elif child >= nodes.children[np.uint64(level)]:  # padding
                continue
            elif level:
                level, node, entering = level - 1, child, True
            else:
                visits += 1
                leaf, threshold = panels.data[np.uint64(child)], address_of(pool.thresholds) + 4 * query
                if call(nodes.leaf_routine, leaf, 1, panels.steps, words, queries.offsets, threshold, hits):
                    hit, first_slot = hits[0], child * LEAF_ROWS
                    mask = hit.mask & filled_slots(panels, first_slot)
                    if add_hits(pool, results.k, query, hit.scores, panels.ids[first_slot:], mask, LEAF_ROWS):
                        prune(pool, verifier, results, query, results.k, False)
        if pool.thresholds[query] >= 0:
            prune(pool, verifier, results, query, results.k, True)
    return visits
