"""The routines of the kd-tree: fitting bounding boxes, and bounding the scores of the rows inside them."""

from dataclasses import dataclass

import numpy as np

from nearkin.simd.emit import F32, I32, Code, Value, Variable, element_of
from nearkin.simd.networks import LANES
from nearkin.simd.tile import Floats

BRANCHES = LANES  # boxes in a node of the tree
LEAF_ROWS = 2 * BRANCHES


def box_difference(node: Value, axis: Value, values: Value, boxes: int) -> Value:
    """The difference on one axis between `values` and the nearest points of bounding boxes.

    Lane i is measured to the node's box i. With `boxes=0`, every lane is measured to its first box.
    """
    low, high = (node.code.load(node, values.element, boxes, (axis * 2 + side) * BRANCHES) for side in (0, 1))
    return values.maximum(low).minimum(high) - values


@dataclass(frozen=True)
class BoxScores:
    """For each bounding box of a tree node, a lower bound on the score of any row inside it."""

    arithmetic: Floats

    def write(self, code: Code, node: Value, width: Value, query: Value, keys: Value) -> None:
        """Write keys: float32 scores whose last four bits are replaced by the number of the box."""
        code.allow_fused_multiply_add()
        element = element_of(self.arithmetic.dtype)
        total = Variable(code.constant(0, element, BRANCHES))
        with code.loop(width) as axis:
            value = code.load(query, element, at=axis).splat(BRANCHES)
            total.set(
                self.arithmetic.add_difference(total.get(), box_difference(node, axis, value, BRANCHES))
            )
        code.store(keys, total.get().to(F32).view(I32) & -BRANCHES | code.lane_numbers(BRANCHES))


@dataclass(frozen=True)
class BoxFitter:
    """Fills tree nodes with the bounding box of each child: a leaf, or a node of the level below."""

    dtype: np.dtype

    def write(self, code: Code, children: Value, count: Value, width: Value, nodes: Value) -> None:
        """Either kind of child has 32 values for each axis. Spare boxes repeat the last child's."""
        element = element_of(self.dtype)
        with code.loop((count + (BRANCHES - 1)) & -BRANCHES) as box, code.loop(width) as axis:
            values = code.load(
                children, element, 2 * BRANCHES, (box.minimum(count - 1) * width + axis) * 2 * BRANCHES
            )
            low = ((box & -BRANCHES) * width + axis * BRANCHES) * 2 + (box & (BRANCHES - 1))
            code.store(nodes, values.fold(Value.minimum), low)
            code.store(nodes, values.fold(Value.maximum), low + BRANCHES)
