"""Write a table batch by batch, as CSV, JSON Lines or Parquet."""

import codecs
import io
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source

Writer = Callable[[Iterable[pl.DataFrame], IO[bytes]], None]

# What a spreadsheet would run, and the signed numbers that only look like it.
_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_NUMBER = r"^\s*[+\-][\d.,'\s$€£¥%]*(?:[eE][+\-]?\d+)?$"
_GROUP_CELLS = 500_000


def _as_text(cells: pl.Series) -> pl.Series:
    """Guard against formula injection: put an apostrophe before a formula, as spreadsheets do."""
    if cells.cast(pl.Float64, strict=False).null_count() == cells.null_count():
        return cells
    if not (suspect := cells.str.contains(_FORMULA)).any():
        return cells
    is_formula = (suspect & ~cells.str.contains(_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(is_formula, cells).alias(cells.name)


def write_csv(
    batches: Iterable[pl.DataFrame],
    file: IO[bytes],
    separator: str = ",",
    with_bom: bool = False,
    header: bool = True,
    guarded: bool = True,
    names: Sequence[str] = (),
) -> None:
    """With semicolons, numbers get a decimal comma, as the spreadsheets that want those do.

    `with_bom` puts a byte order mark before a first batch that is not ASCII. Excel needs it.
    If `guarded`, a spreadsheet takes no cell for a formula. `names` replace the first columns' names.
    """
    guard = _as_text if guarded else pl.Series.clone
    for number, batch in enumerate(batches):
        cells = pl.DataFrame([guard(cells) if cells.dtype == pl.String else cells for cells in _flat(batch)])
        # Polars writes to memory, so that a failed write raises a plain OSError.
        text = io.BytesIO()
        if number == 0 and header:
            titles = guard(pl.Series([*names, *batch.columns[len(names) :]])).to_frame().transpose()
            titles.write_csv(text, include_header=False, separator=separator)
        cells.write_csv(text, include_header=False, separator=separator, decimal_comma=separator == ";")
        if with_bom and number == 0 and not text.getvalue().isascii():
            file.write(codecs.BOM_UTF8)
        file.write(text.getbuffer())
        file.flush()


def _flat(batch: pl.DataFrame) -> pl.DataFrame:
    """Lists, records, bytes, times and categories as text, which CSV can hold and the guard can see."""
    batch = batch.with_columns((cs.categorical() | cs.enum()).cast(pl.String))
    odd = batch.select(cs.nested() | cs.binary() | cs.duration() | cs.by_dtype(pl.Time))
    return batch.with_columns(
        pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
        for cells in odd
    )


def write_json_lines(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    for batch in batches:
        file.write(batch.with_columns(cs.binary().bin.encode("hex")).write_ndjson().encode())
        file.flush()


def write_parquet(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Spool the batches to disk first, since the file's column types must suit all of them."""
    with tempfile.TemporaryFile() as spool:
        sizes, empty = [], None
        for batch in batches:
            sizes.append(spool.write(batch.write_ipc(None, compression="lz4").getbuffer()))
            empty = pl.concat(
                [batch.clear()] if empty is None else [empty, batch.clear()], how="vertical_relaxed"
            )
        assert empty is not None
        spool.seek(0)
        types = empty.schema
        parts = (pl.read_ipc(spool.read(size)).cast(types) for size in sizes)
        rows_in_a_group = max(1000, _GROUP_CELLS // len(types))
        try:
            register_io_source(lambda *_: parts, schema=types).sink_parquet(
                file, row_group_size=rows_in_a_group
            )
        except pl.exceptions.PolarsError as error:
            raise OSError(f"the Parquet file could not be written: {error}") from error


_WRITERS: dict[str, Writer] = {
    **dict.fromkeys(("", ".csv", ".txt"), write_csv),
    ".tsv": partial(write_csv, separator="\t", with_bom=True),
    **dict.fromkeys((".jsonl", ".ndjson"), write_json_lines),
    ".parquet": write_parquet,
}


def writer_for(path: str) -> Writer:
    if (suffix := Path(path).suffix.lower()) not in _WRITERS:
        raise ValueError(f"cannot write {suffix} files. End the name in .csv, .tsv, .jsonl or .parquet.")
    return _WRITERS[suffix]
