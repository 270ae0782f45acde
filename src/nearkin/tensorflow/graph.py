"""Building blocks of the graph: stored arrays, a loop over blocks, a branch and input checks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

_LARGEST_CONSTANT = 1 << 21  # bytes

# A small operation takes a microsecond, and a loop a hundred. So a batch's first block takes a fast path,
# with no loops and no handling of rare cases. That path never raises: it appends what it assumes to a list of
# this type. The general path gets None instead. It answers the other blocks, or all if an assumption fails.
Assumptions = list[tf.Tensor] | None


def as_variable(values: Any, dtype: Any = None) -> tf.Variable:
    """Store values in the graph as a variable.

    A constant cannot pass 2 GB, and the optimiser would turn a division by one into an inexact product.
    """
    return tf.Variable(values, dtype=dtype, trainable=False)


def table(values: np.ndarray) -> Any:
    """Store an array for `gather` or `matmul`: a small one as a constant, as each variable slows a call."""
    return np.array(values) if values.nbytes <= _LARGEST_CONSTANT else as_variable(values)


def in_blocks(work: Callable[[slice], Any], count: Any, size: int, item: Any, parallel: int = 1) -> Any:
    """Call `work` with each block's slice of `count` items, and join the results along their first axis.

    `item` is a TensorSpec of one item's result, or a dict of them. `parallel` blocks run at a time. With
    `parallel=1`, `work` may answer only its block's first items; the next block then starts after those.
    """

    def step(start: tf.Tensor, block: tf.Tensor, arrays: Any) -> tuple[tf.Tensor, tf.Tensor, Any]:
        results = work(slice(start, start + size))
        done = size if parallel > 1 else tf.shape(tf.nest.flatten(results)[0])[0]
        return (
            start + done,
            block + 1,
            tf.nest.map_structure(lambda array, part: array.write(block, part), arrays, results),
        )

    def empty_array(spec: tf.TensorSpec) -> tf.TensorArray:
        return tf.TensorArray(spec.dtype, 0, True, element_shape=[None, *spec.shape], infer_shape=False)

    start = 0, 0, tf.nest.map_structure(empty_array, item)
    *_, arrays = tf.while_loop(lambda start, *_: start < count, step, start, parallel_iterations=parallel)
    return tf.nest.map_structure(lambda array: array.concat(), arrays)


def either(condition: tf.Tensor, usual: Any, otherwise: Callable[[], Any]) -> Any:
    """Return `usual` if the condition holds, and `otherwise()` if not."""
    if not tf.executing_eagerly():
        # The executor visits each operation of a branch not taken, unless that is a single call.
        otherwise = tf.function(otherwise, autograph=False, experimental_attributes={"_noinline": True})
    return tf.cond(condition, lambda: usual, otherwise)


def checked(values: tf.Tensor, conditions: tf.Tensor, message: str, assumptions: Assumptions) -> tf.Tensor:
    """Return the values. A false condition raises InvalidArgumentError, or rejects the fast path."""
    if assumptions is not None:
        assumptions.append(tf.reduce_all(conditions))
        return values
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(conditions), [message])]):
        return tf.identity(values)
