"""What all parts of the graph use."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def kept(values: Any, dtype: Any = None) -> tf.Variable:
    """A constant cannot pass 2 GB, and the optimiser would turn a division by it into an inexact product."""
    return tf.Variable(values, dtype=dtype, trainable=False)


def in_blocks(work: Callable[[slice], Any], count: Any, size: int, item: Any, together: int = 1) -> Any:
    """Call `work` with each block's slice of `count` items, and join the results along their first axis.

    `item` is a TensorSpec of one item's result, or a dict of them. `together` blocks are in memory at a time.
    """
    blocks = tf.maximum(1, (count + size - 1) // size)

    def step(block: tf.Tensor, arrays: Any) -> tuple[tf.Tensor, Any]:
        results = work(slice(block * size, block * size + size))
        return block + 1, tf.nest.map_structure(lambda array, part: array.write(block, part), arrays, results)

    def room(spec: tf.TensorSpec) -> tf.TensorArray:
        return tf.TensorArray(spec.dtype, blocks, element_shape=[None, *spec.shape], infer_shape=False)

    start = 0, tf.nest.map_structure(room, item)
    _, arrays = tf.while_loop(lambda block, _: block < blocks, step, start, parallel_iterations=together)
    return tf.nest.map_structure(lambda array: array.concat(), arrays)


def checked(values: tf.Tensor, conditions: tf.Tensor, message: str) -> tf.Tensor:
    """The values, or an InvalidArgumentError unless all conditions hold."""
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(conditions), [message])]):
        return tf.identity(values)
