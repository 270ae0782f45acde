"""What all parts of the graph use."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

_LARGEST_CONSTANT = 1 << 21  # bytes

# A small operation takes a microsecond, and a loop a hundred. So a batch's first block is answered without
# loops, or remedies for what is rare. That pass lists the conditions under which it is right, and never
# raises. A careful pass, which has None for this list, answers the rest, or all if a condition fails.
Hopes = list[tf.Tensor] | None


def kept(values: Any, dtype: Any = None) -> tf.Variable:
    """A constant cannot pass 2 GB, and the optimiser would turn a division by it into an inexact product."""
    return tf.Variable(values, dtype=dtype, trainable=False)


def table(values: np.ndarray) -> Any:
    """For `gather` and `matmul`. Each variable adds to the time of a call, so a small table is a constant."""
    return np.array(values) if values.nbytes <= _LARGEST_CONSTANT else kept(values)


def in_blocks(work: Callable[[slice], Any], count: Any, size: int, item: Any, together: int = 1) -> Any:
    """Call `work` with each block's slice of `count` items, and join the results along their first axis.

    `item` is a TensorSpec of one item's result, or a dict of them. `together` blocks are in memory at a time.
    A block that is alone may give results for its first items only. The next one then starts after those.
    """

    def step(start: tf.Tensor, block: tf.Tensor, arrays: Any) -> tuple[tf.Tensor, tf.Tensor, Any]:
        results = work(slice(start, start + size))
        done = size if together > 1 else tf.shape(tf.nest.flatten(results)[0])[0]
        return (
            start + done,
            block + 1,
            tf.nest.map_structure(lambda array, part: array.write(block, part), arrays, results),
        )

    def room(spec: tf.TensorSpec) -> tf.TensorArray:
        return tf.TensorArray(spec.dtype, 0, True, element_shape=[None, *spec.shape], infer_shape=False)

    start = 0, 0, tf.nest.map_structure(room, item)
    *_, arrays = tf.while_loop(lambda start, *_: start < count, step, start, parallel_iterations=together)
    return tf.nest.map_structure(lambda array: array.concat(), arrays)


def either(condition: tf.Tensor, usual: Any, otherwise: Callable[[], Any]) -> Any:
    """`usual` if the condition holds."""
    if not tf.executing_eagerly():
        # The executor visits each operation of a branch not taken, unless that is a single call.
        otherwise = tf.function(otherwise, autograph=False, experimental_attributes={"_noinline": True})
    return tf.cond(condition, lambda: usual, otherwise)


def checked(values: tf.Tensor, conditions: tf.Tensor, message: str, hopes: Hopes) -> tf.Tensor:
    """The values, or an InvalidArgumentError unless all conditions hold."""
    if hopes is not None:
        hopes.append(tf.reduce_all(conditions))
        return values
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(conditions), [message])]):
        return tf.identity(values)
