"""Views an array or data frame as a list of lazy blocks of whole rows."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask import is_dask_collection
from scipy.sparse import issparse

_BLOCK_VALUES = 1 << 22  # per block, when an input in the client's memory is chunked


class Blocks(NamedTuple):
    """Consecutive blocks of rows."""

    delayed: list[Any]  # a Delayed or Future for each block
    sizes: Sequence[Any]  # the number of rows in each; NaN where Dask does not know it yet


class BlockSlice(NamedTuple):
    """The rows `start:stop` of block number `block`."""

    block: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


def as_collection(values: Any) -> Any:
    """Return a Dask array or frame as it is, and anything else as a Dask array."""
    if is_dask_collection(values):
        return values
    if issparse(values):
        raise TypeError("nearkin.dask takes dense rows. Use nearkin's own estimators for a sparse matrix.")
    array = np.asarray(values)
    rows = max(1, _BLOCK_VALUES // max(1, math.prod(array.shape[1:])))
    return da.from_array(array, chunks=(rows, *array.shape[1:]) if array.size else -1, name=False)


def row_blocks(collection: Any) -> Blocks:
    """List a frame's partitions, or an array's chunks joined across columns."""
    if not isinstance(collection, da.Array):
        partitions = collection.to_delayed()
        return Blocks(partitions, [math.nan] * len(partitions))
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    # Optimising would fuse a task that X and y share into each of them, and so run it twice.
    return Blocks(list(collection.to_delayed(optimize_graph=False).ravel()), collection.chunks[0])


def split_evenly(sizes: Sequence[Any], max_rows: int) -> Iterator[BlockSlice]:
    """Slice each block into equal parts of at most `max_rows`. A block of unknown size stays whole."""
    for block, size in enumerate(sizes):
        count = math.ceil(size / max_rows) if size > max_rows else 1
        for start, stop in pairwise([0, *(size * part // count for part in range(1, count + 1))]):
            yield BlockSlice(block, start, stop)


def take_rows(slices: list[BlockSlice], count: int) -> list[BlockSlice]:
    """Remove up to `count` rows from the front of `slices`, and return them."""
    taken = []
    while slices and count > 0:
        first = slices.pop(0)
        if first.size > count:
            slices.insert(0, first._replace(start=first.start + count))
            first = first._replace(stop=first.start + count)
        taken.append(first)
        count -= first.size
    return taken
