"""The sparse text of libsvm and SVMlight: a label, then index:value pairs."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nearkin.io import limits
from nearkin.io.errors import DataError, shown
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawSparse, RawTable
from nearkin.io.schema import Schema
from nearkin.io.source import Source

_PREFIX = "feature "


def read_libsvm(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawSparse]:
    yield parse_libsvm(b"".join(source.text(options.encoding)), schema)


def parse_libsvm(content: bytes, schema: Schema | None) -> RawSparse:
    text = pl.Series([content]).cast(pl.String)
    lines = (
        text.str.split("\n").explode().str.replace(r"#.*", "").str.replace(r"\bqid:\d+", "").str.strip_chars()
    )
    places = Places("line", np.flatnonzero((lines != "").to_numpy()) + 1)
    lines = lines.filter(lines != "")
    labels = lines.str.extract(r"^([^\s:]+)(?:\s|$)")
    if (several := labels.str.contains(",", literal=True)).any():
        raise DataError(f"{places[several.arg_true()[0]]} has several labels, and nearkin predicts one.")
    rows, indices, values = _entries(lines.str.replace(r"^[^\s:]+(?:\s+|$)", ""), places)

    # An index that a file never uses is a column of zeros, even past its last.
    known = [column.name.removeprefix(_PREFIX) for column in schema.columns] if schema else []
    more = [1, *(int(name) for name in known if name.isdecimal())]
    first, last = int(indices.min(initial=min(more))), int(indices.max(initial=max(more)))
    limits.check_table(0, last - first + 1)
    names = [f"{_PREFIX}{index}" for index in range(first, last + 1)]
    cells = pl.DataFrame([labels.alias("target")] if labels.count() else [])
    names = cells.columns + names
    matrix = csr_array((values, (rows, indices - first + cells.width)), (len(lines), len(names)))
    return RawSparse(RawTable(cells, places, target="target", decimal="."), names, matrix)


def _entries(lines: pl.Series, places: Places) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, index and value of every pair."""
    pairs = lines.str.extract_all(r"\S+")
    rows = np.repeat(np.arange(len(lines)), pairs.list.len().to_numpy())
    pairs = pairs.explode().drop_nulls()
    parts = pairs.str.splitn(":", 2).struct.unnest()
    indices, values = parts[:, 0].cast(pl.Int64, strict=False), parts[:, 1].cast(pl.Float64, strict=False)
    if (wrong := indices.is_null() | values.is_null() | (indices < 0)).any():
        at = wrong.arg_true()[0]
        raise DataError(
            f"{places[rows[at]]}: {shown(pairs[at])} is not index:value. The file may be cut off."
        )
    if (twice := pl.DataFrame({"row": rows, "index": indices}).is_duplicated()).any():
        at = twice.arg_true()[0]
        raise DataError(f"{places[rows[at]]} gives index {indices[at]} twice.")
    return rows, indices.to_numpy(), values.to_numpy()
