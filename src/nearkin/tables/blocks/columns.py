"""Finds a table's columns of text and vectors, and gives the table their axes."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.tables.blocks.block import Block
from nearkin.tables.blocks.pretrained import Pretrained
from nearkin.tables.columns import TEXT, VECTOR, Table, kind_of
from nearkin.tables.encoding.fitting import LearningSample, identifier_reasons
from nearkin.tables.frames import has_names
from nearkin.tables.free_text import is_free_text
from nearkin.tables.reading import read_declared
from nearkin.tables.vectors import find_embeddings


def read_with_texts(X: Any, free_text: Any) -> tuple[Table, list[str]]:
    """Read training data, and name its columns of free text. One that X declares as categories is none."""
    given = [free_text] if isinstance(free_text, str | int) else list(() if free_text is None else free_text)
    table, declared = read_declared(X, [] if free_text is False else given)
    if free_text is False:
        return table, []
    names = dict(enumerate(table.names)) | {name: name for name in table.names}
    if absent := [it for it in given if it not in names]:
        raise ValueError(
            f"free_text names {absent[0]!r}, but X has the columns {', '.join(map(repr, table.names[:20]))}."
        )
    forced = {names[it] for it in given}
    texts = [
        name
        for name, column in zip(table.names, table.columns, strict=True)
        if kind_of(column) == TEXT
        and (name in forced or (name not in declared and is_free_text(name, column[column.astype(bool)])))
    ]
    if texts or TEXT not in map(kind_of, table.columns):
        return table, texts
    from nearkin.tables.diagnostics.ids import last_resort_texts  # Polars is slow to import

    texts = last_resort_texts(identifier_reasons(table, has_names(X)), len(table.names))
    return table, [name for name in texts if name not in declared]


def fit_blocks(
    table: Table,
    used: list[int],
    texts: dict[str, Pretrained | None],
    learning: bool,
    encoded: EncodedTargets,
    sample: LearningSample,
    random: np.random.Generator,
    threads: int,
) -> tuple[tuple[Block, ...], Table]:
    """Give the blocks, and the table with their axes. If `learning`, the axes follow the target."""
    learning = learning and sample.is_enough_to_learn(encoded)
    blocks = [Block([at], model=texts[table.names[at]]) for at in used if table.names[at] in texts]
    blocks += [Block([at]) for at in used if kind_of(table.columns[at]) == VECTOR]
    blocks += map(Block, find_embeddings(table.names, table.columns, used) if learning else [])
    table = table._replace(axes={})
    if not blocks:
        return (), table
    from nearkin.tables.blocks.fitting import learn_block, plain_block

    others = sorted(set(used).difference(*(block.columns for block in blocks)))
    axes = {}
    # With random numbers of their own, blocks that turn out useless leave the rest of the fit as it was.
    random = np.random.default_rng(deepcopy(random).integers(2**63))
    for at, block in enumerate(blocks):
        if learning:
            blocks[at], own = learn_block(block, table, others, encoded, sample, random, threads)
        else:
            blocks[at] = plain_block(block, table)
            own = blocks[at].axes(block.values(table))
        axes[block.columns[0]] = own
    return tuple(blocks), table._replace(axes=axes)


def leading_columns(blocks: Sequence[Block], columns: list[int]) -> list[int]:
    """Of the columns of an embedding, keep only the first, which has the axes."""
    return sorted(set(columns).difference(*(block.columns[1:] for block in blocks)))


def with_embedding_columns(blocks: Sequence[Block], columns: list[int]) -> list[int]:
    """The inverse of `leading_columns`."""
    return sorted(set(columns).union(*(block.columns for block in blocks if block.columns[0] in columns)))


def divided_among_columns(blocks: Sequence[Block], amounts: np.ndarray) -> np.ndarray:
    """Divide what the first column of an embedding has, on the last axis, among all its columns."""
    for block in blocks:
        amounts[..., block.columns] = amounts[..., block.columns[:1]] / len(block.columns)
    return amounts
