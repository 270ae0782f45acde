"""JSON Lines, and JSON arrays of records. A nested record gives columns such as "address.city"."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.io import limits
from nearkin.io.errors import DataError, counted, listed, option, shown
from nearkin.io.names import column_names, name_key
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawTable
from nearkin.io.schema import Schema
from nearkin.io.source import Source

Record = dict[str, Any]

_SPACE = re.compile(r"[ \t\r\n\x1e]*")
_NESTED = {dict, list}


def read_json(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawTable]:
    parser = _Parser(source.utf8_blocks(options.encoding), skips_bad_lines=options.skip_bad_rows)
    batches: Iterator[RawTable] = (
        _table(records, Places(parser.unit, np.array(at))) for records, at in parser.batches()
    )
    if source.whole:
        batches = _joined(batches)
    names: list[str] = []
    for table in batches:
        if schema is None:
            _check_is_records(table)
        if not names:
            names, table = _first_names(table, schema)
        elif late := [name for name in table.cells.columns if name not in names]:
            table = table.noting(f"Not in the first records, and not used: {listed(late)}.")
        present, rows = table.cells.to_dict(), len(table.places.positions)
        columns = [present[name] if name in present else pl.Series(name, [None] * rows) for name in names]
        yield replace(table, cells=pl.DataFrame(columns))


def _first_names(table: RawTable, schema: Schema | None) -> tuple[list[str], RawTable]:
    """The columns of every batch. JSON omits missing values, so the first batch may lack some features."""
    names = table.cells.columns
    if not names:
        raise DataError("its records have no values.")
    keys, wanted = set(map(name_key, names)), schema.feature_names if schema and schema.named else []
    absent = [name for name in wanted if name_key(name) not in keys]
    if not absent or 2 * len(absent) > len(wanted):  # matching then refuses the file, and names them
        return names, table
    note = f"Not in the first {counted(table.cells.height, 'record')}, and missing there: {listed(absent)}."
    return names + absent, table.noting(note)


def _check_is_records(table: RawTable) -> None:
    """A single record is more likely a whole table in another layout, such as pandas' default."""
    if table.cells.height == 1 and any(it.dtype.is_nested() or "." in it.name for it in table.cells):
        raise DataError(
            "it holds one JSON object, and not a record for each row. Save an array of records, or one "
            "record a line. In pandas, use to_json(orient='records')."
        )


class _Parser:
    """Decodes one record after another from blocks of UTF-8, so that no more than a block is held."""

    def __init__(self, blocks: Iterator[bytes], *, skips_bad_lines: bool) -> None:
        self._blocks, self._decode = blocks, json.JSONDecoder().raw_decode
        self._text, self._at, self._line, self._counted = "", 0, 1, 0
        self._in_array = self._peek() == "["
        self._at += self._in_array
        self._skips_bad_lines = skips_bad_lines and not self._in_array
        self.unit = "record" if self._in_array else "line"

    def batches(self) -> Iterator[tuple[list[Record | None], list[int]]]:
        """The records of about one block, with their line or record numbers. A bad line gives None."""
        records: list[Record | None] = []
        positions, count, block = [], 0, self._text
        while self._peek() not in ("", "]" * self._in_array):
            count += 1
            positions.append(count if self._in_array else self._current_line())
            records.append(self._record(f"{self.unit} {positions[-1]}"))
            if self._in_array:
                if (mark := self._peek()) not in (",", "]"):
                    raise DataError(f"record {count} is followed by no comma or ']'. It may be cut off.")
                self._at += mark == ","
            if self._text is not block:
                yield records, positions
                records, positions, block = [], [], self._text
        if self._in_array and self._peek() != "]":
            raise DataError("its JSON array has no closing ']'. It may be cut off.")
        self._at += self._in_array
        if self._peek():
            raise DataError(f"line {self._current_line()}: text follows the JSON array. Save one array.")
        if records:
            yield records, positions

    def _record(self, place: str) -> Record | None:
        while True:
            try:
                value, self._at = self._decode(self._text, self._at)
                break
            except RecursionError:
                raise _too_deep(place) from None
            except ValueError as error:
                # An error on the text's last line may only mean that the record goes on in the next block.
                is_on_last_line = self._text.find("\n", getattr(error, "pos", self._at)) < 0
                if is_on_last_line and self._read_more():
                    continue
                if self._skips_bad_lines:
                    self._at = self._text.find("\n", self._at) + 1 or len(self._text)
                    return None
                remedy = "Correct it" + f", or use {option('skip_bad_rows', True)}" * (not self._in_array)
                raise DataError(
                    f"{place} is cut off, or is not valid JSON ({getattr(error, 'msg', error)}). {remedy}."
                ) from None
        if not isinstance(value, dict):
            raise DataError(f'{place} is {shown(value)}, and not a record such as {{"width": 1.5}}.')
        return value if _NESTED.isdisjoint(map(type, value.values())) else _flattened(value, place)

    def _peek(self) -> str:
        """Skip white space, and give the next character. It is empty at the end of the file."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        if len(self._text) - self._at > limits.ROW_BYTES:
            raise DataError(
                f"line {self._current_line()}: a JSON record is invalid, or is longer than the limit of "
                f"{limits.ROW_BYTES >> 20} MiB."
            )
        if (block := next(self._blocks, None)) is None:
            return False
        self._current_line()
        self._text, self._at, self._counted = self._text[self._at :] + block.decode(), 0, 0
        return True

    def _current_line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line


def _too_deep(place: str) -> DataError:
    return DataError(f"{place} is nested deeper than the limit of {limits.JSON_DEPTH} levels.")


def _flattened(record: Record, place: str, depth: int = 1) -> Record:
    if depth > limits.JSON_DEPTH:
        raise _too_deep(place)
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, list):
            _check_depth(value, place, depth + 1)
        inner = _flattened(value, place, depth + 1) if isinstance(value, dict) else None
        entries = {key: value} if inner is None else {f"{key}.{name}": it for name, it in inner.items()}
        if twice := flat.keys() & entries.keys():
            raise DataError(f"{place} gives {listed(twice)} twice, once in a nested record. Rename one.")
        flat |= entries
    return flat


def _check_depth(value: list[Any] | Record, place: str, depth: int) -> None:
    if depth > limits.JSON_DEPTH:
        raise _too_deep(place)
    items = value.values() if isinstance(value, dict) else value
    if not _NESTED.isdisjoint(map(type, items)):
        for item in items:
            if type(item) in _NESTED:
                _check_depth(item, place, depth + 1)


def _table(parsed: list[Record | None], places: Places) -> RawTable:
    records = [record or {} for record in parsed]
    # The fullest record gives the order, so that a missing value does not move its column to the end.
    keys = list({key: None for record in [max(records, key=len), *records] for key in record})
    limits.check_table(len(records), len(keys))
    if len(records) * len(keys) > max(1_000_000, 100 * sum(map(len, records))):
        raise DataError(f"its records have {len(keys):,} different keys, and share too few to be a table.")
    try:
        named = zip(column_names(keys, len(keys)), keys, strict=True)
        columns = [_column(name, [record.get(key) for record in records]) for name, key in named]
    except UnicodeEncodeError as error:
        raise DataError(f"its text has half of a Unicode escape pair ({error}).") from None
    malformed = [int(at) for at, record in zip(places.positions, parsed, strict=True) if record is None]
    texts = {
        it.name: it
        for it, key in zip(columns, keys, strict=True)
        if {str, type(None)}.issuperset(type(record.get(key)) for record in records)
    }
    faults = dict.fromkeys(malformed, "is not valid JSON.")
    return RawTable(pl.DataFrame(columns), places, malformed=faults, originals=texts)


def _column(name: str, values: list[Any]) -> pl.Series:
    """Values of one JSON type keep it. A mixture becomes text, which is then typed like a CSV column."""
    types = set(map(type, values)) - {type(None)}
    if types == {list}:
        is_numbers = all({int, float, type(None)}.issuperset(map(type, it)) for it in values if it)
        if is_numbers and (numbers := _typed(name, values, pl.List(pl.Float64))) is not None:
            return numbers
        return pl.Series(name, [it and list(map(_as_text, it)) for it in values], pl.List(pl.String))
    dtypes = {frozenset([int]): pl.Int64, frozenset([bool]): pl.Boolean, frozenset([str]): pl.String}
    dtype = dtypes.get(frozenset(types), pl.Float64 if types <= {int, float} else None) if types else pl.Null
    if dtype is not None and (typed := _typed(name, values, dtype)) is not None:
        return typed
    return pl.Series(name, list(map(_as_text, values)), pl.String)


def _typed(name: str, values: list[Any], dtype: Any) -> pl.Series | None:
    try:
        return pl.Series(name, values, dtype)
    except (TypeError, OverflowError, pl.exceptions.InvalidOperationError):  # an integer is too large
        return None


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _joined(batches: Iterator[RawTable]) -> Iterator[RawTable]:
    """One table with the columns of all batches."""
    tables, names, rows = [], set(), 0
    for table in batches:
        tables.append(table)
        names.update(table.cells.columns)
        limits.check_table(rows := rows + len(table.places.positions), len(names))
    if not tables:
        return
    try:
        cells = pl.concat([_with_height(table) for table in tables], how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise DataError("a key holds lists in some records, and single values in others.") from error
    places = Places(tables[0].places.unit, np.concatenate([table.places.positions for table in tables]))
    others = {name for it in tables for name in it.cells.columns if name not in it.originals}
    texts = {it.name: it for it in cells if it.name not in others}
    faults = {at: why for it in tables for at, why in it.malformed.items()}
    yield RawTable(cells, places, malformed=faults, originals=texts)


def _with_height(table: RawTable) -> pl.DataFrame:
    """A batch of empty records has no columns, but still has rows."""
    return table.cells if table.cells.width else pl.DataFrame(height=len(table.places.positions))
