"""Cuts what a user passes into blocks of whole rows."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask import compute, delayed, is_dask_collection
from distributed import Client, Future
from scipy.sparse import issparse

from nearkin.dask.placement import Piece

BLOCK_VALUES = 1 << 22  # in a block that nearkin makes, from a NumPy array or from short blocks


class Blocks(NamedTuple):
    parts: list[Any]  # Delayed arrays or frames
    sizes: tuple[Any, ...]  # NaN where not known yet


def as_collection(values: Any) -> Any:
    """A Dask array or frame stays as it is. Anything else joins the graph."""
    if is_dask_collection(values):
        return values
    if issparse(values):
        raise TypeError("nearkin.dask takes dense rows. Use nearkin's own estimators for a sparse matrix.")
    array = np.asarray(values)
    rows = max(1, BLOCK_VALUES // max(1, math.prod(array.shape[1:])))
    return da.from_array(array, chunks=(rows, *array.shape[1:]) if array.size else -1, name=False)


def row_blocks(values: Any) -> Blocks:
    if not isinstance(values, da.Array):
        return Blocks(values.to_delayed(), (math.nan,) * values.npartitions)
    if values.ndim == 2 and values.numblocks[1] > 1:
        values = values.rechunk({1: -1})
    parts = values.to_delayed(optimize_graph=len(values.dask.layers) > 1)
    return Blocks(list(parts.ravel()), values.chunks[0])


def fetch(client: Client, columns: list[list[Any]]) -> list[list[Any]]:
    """Compute lists of blocks. Those that exist already come without a graph, in a fifth of the time."""
    held = [[part.dask[part.key] for part in parts] for parts in columns]
    if all(isinstance(block, Future | np.ndarray) for blocks in held for block in blocks):
        return client.gather(held)
    return compute(*columns, scheduler=client, optimize_graph=False)


def recut(sizes: Sequence[Any], short: float, most: int) -> list[list[Piece]]:
    """Split blocks of more than `most` rows evenly, and group those that have up to `short` in all."""
    groups: list[list[Piece]] = []
    rows = math.nan
    for number, size in enumerate(sizes):
        count = math.ceil(size / most) if size > most else 1
        for start, stop in pairwise([0, *(size * cut // count for cut in range(1, count + 1))]):
            if not (rows := rows + stop - start) <= short:  # or is not known
                groups.append([])
                rows = stop - start
            groups[-1].append(Piece(number, start, stop))
    return groups


def aligned(values: Any, rows: Blocks, name: str) -> list[Any]:
    """Cut targets or weights where the rows are cut."""
    if not (values := as_collection(values)).ndim:
        raise ValueError(f"{name} must have a value for each row of X.")
    blocks = row_blocks(values)
    if len(blocks.parts) == len(rows.parts) and (blocks.sizes == rows.sizes or np.isnan(blocks.sizes).all()):
        return blocks.parts
    sizes, own_sizes = _sizes(rows), _sizes(blocks)
    if sum(own_sizes) != sum(sizes):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: [{sum(sizes)}, {sum(own_sizes)}]"
        )
    rest = values.shape[1:]
    arrays = [
        da.from_delayed(delayed(np.asarray)(part), (size, *rest), object)  # each block keeps its own type
        for part, size in zip(blocks.parts, own_sizes, strict=True)
    ]
    return row_blocks(da.concatenate(arrays).rechunk({0: sizes})).parts


def _sizes(blocks: Blocks) -> tuple[Any, ...]:
    if not np.isnan(blocks.sizes).any():
        return blocks.sizes
    return delayed(tuple)([delayed(len)(part) for part in blocks.parts]).compute()
