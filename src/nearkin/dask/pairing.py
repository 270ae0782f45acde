"""Joins X, y and the sample weights into one object for each block of rows, or refuses to."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask import delayed
from distributed import Client

from nearkin.dask.blocks import Blocks, BlockSlice, as_collection, row_blocks, take_rows
from nearkin.dask.row_order import persist_shared_steps, persisted_separately, reordering_steps

_REMEDY = (
    "Select both from one Dask data frame, as in fit(frame[columns], frame[target]), without converting them "
    "to arrays. Or first run `frame = frame.persist()`."
)


class PairedBlock(NamedTuple):
    """Some rows, with their targets and sample weights in the same order."""

    X: Any
    y: Any = None
    sample_weight: Any = None


def paired_blocks(client: Client, X: Any, y: Any = None, sample_weight: Any = None) -> Blocks:
    """Return a lazy `PairedBlock` for each block of X. Rows pair by position, as in scikit-learn."""
    given = {"X": X, "y": y, "sample_weight": sample_weight}
    inputs = {name: as_collection(values) for name, values in given.items() if values is not None}
    for name, collection in inputs.items():
        if not collection.ndim:
            raise ValueError(f"{name} must have a value for each row of X.")
    inputs = dict(zip(inputs, persist_shared_steps(client, list(inputs.values())), strict=True))
    X, others = inputs["X"], list(inputs)[1:]
    for name in others:
        if reordering_steps(inputs[name]) != reordering_steps(X):
            raise ValueError(
                f"Cannot pair the rows of X with {name}: after a merge, shuffle, sort, groupby or sample, "
                f"Dask may put them in different orders. {_REMEDY}"
            )
    rows, *columns = _with_sizes(client, [row_blocks(collection) for collection in inputs.values()])
    aligned = [_rechunk(column, rows.sizes, name) for name, column in zip(others, columns, strict=True)]
    pair = delayed(partial(_pair, others, [name for name in others if persisted_separately(X, inputs[name])]))
    return Blocks([pair(*blocks) for blocks in zip(rows.delayed, *aligned, strict=True)], rows.sizes)


def _with_sizes(client: Client, inputs: list[Blocks]) -> list[Blocks]:
    """If any sizes are unknown, compute all blocks in one graph and keep them, so that none is read twice."""
    if not any(np.isnan(blocks.sizes).any() for blocks in inputs):
        return inputs
    futures = client.compute([block for blocks in inputs for block in blocks.delayed], optimize_graph=False)
    sizes = client.gather(client.map(len, futures))
    offsets = accumulate((len(blocks.delayed) for blocks in inputs), initial=0)
    return [Blocks(futures[start:stop], sizes[start:stop]) for start, stop in pairwise(offsets)]


def _rechunk(blocks: Blocks, sizes: Sequence[int], name: str) -> list[Any]:
    """Cut the same rows into blocks of the given sizes."""
    if list(blocks.sizes) == list(sizes):
        return blocks.delayed
    if sum(blocks.sizes) != sum(sizes):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: [{sum(sizes)}, {sum(blocks.sizes)}]"
        )
    remaining = [BlockSlice(number, 0, size) for number, size in enumerate(blocks.sizes) if size]
    groups = [take_rows(remaining, size) or [BlockSlice(0, 0, 0)] for size in sizes]
    return [delayed(partial(_join, group))(*(blocks.delayed[it.block] for it in group)) for group in groups]


def _join(slices: list[BlockSlice], *blocks: Any) -> Any:
    cuts = list(zip(blocks, (slice(it.start, it.stop) for it in slices), strict=True))
    if isinstance(blocks[0], pd.Series | pd.DataFrame):
        return pd.concat([block.iloc[rows] for block, rows in cuts])
    return np.concatenate([block[rows] for block, rows in cuts])


def _pair(names: list[str], compare_index: list[str], X: Any, *blocks: Any) -> PairedBlock:
    others = dict(zip(names, blocks, strict=True))
    for name in compare_index:
        if not X.index.equals(others[name].index):
            raise ValueError(
                f"Cannot pair the rows of X with {name}: they were not persisted as one frame, and their "
                f"indexes differ. {_REMEDY}"
            )
    return PairedBlock(X, **others)
