"""Weka's ARFF, dense or sparse. The file declares its own names and types."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.io import limits
from nearkin.io.errors import DataError, counted, shown
from nearkin.io.names import column_names
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawSparse, RawTable
from nearkin.io.schema import Schema
from nearkin.io.source import Source
from nearkin.tables.free_text import is_free_text

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_FIELD = re.compile(rf"""\s*((?:\d+\s+)?(?:{_QUOTED})|[^,%]*)\s*(,|%.*|$)""")
_BEFORE_COMMENT = re.compile(rf"""(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+""")
_WEIGHT = re.compile(r"\{\s*[\d.]+(?:[eE][-+]?\d+)?\s*\}")
_DATE_PATTERN = re.compile(rf"(?i)date\s+({_QUOTED}|[^\s%]+)")
# The letters of Java's SimpleDateFormat, as strptime has them. The longest run that matches counts.
_DATE_FIELDS = {
    "yyy": "%Y", "yy": "%y", "y": "%Y", "YYY": "%Y", "YY": "%y", "MMMM": "%B", "MMM": "%b", "M": "%m",
    "d": "%d", "D": "%j", "EEEE": "%A", "E": "%a", "u": "%u", "a": "%p", "H": "%H", "h": "%I",
    "m": "%M", "s": "%S", "S": "%f", "z": "%Z", "Z": "%z", "X": "%z",
}  # fmt: skip


class _Attribute(NamedTuple):
    name: str
    is_text: bool
    is_nominal: bool
    # What a sparse row means by leaving it out.
    absent: str
    date_format: str | None
    # Whether it is numeric or {0,1}, so that a sparse matrix can hold it.
    is_number: bool


def read_arff(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawTable | RawSparse]:
    text = b"".join(source.text(options.encoding)).decode()
    stripped = enumerate(map(str.strip, text.split("\n")), 1)
    lines = ((number, line) for number, line in stripped if line and not line.startswith("%"))
    attributes = _declarations(lines)
    data, weighted = [], 0
    for number, line in lines:
        row, has_weight = _without_extras(line)
        data.append((number, row))
        weighted += has_weight
    notes = [
        f"The instance weights of {counted(weighted, 'row')} are not used: every row counts once."
    ] * bool(weighted)
    limits.check_table(0, len(attributes))
    names = column_names([attribute.name for attribute in attributes], len(attributes))
    named, places = (
        dict(zip(names, attributes, strict=True)),
        Places("line", np.array([at for at, _ in data])),
    )
    if data and all(line.startswith("{") for _, line in data):
        values = sum(line.count(",") + 1 for _, line in data)
        if schema.sparse if schema else limits.is_worth_keeping_sparse(len(data), len(names), values):
            sparse = _sparse_table(data, named, places)
            yield replace(sparse, table=sparse.table.noting(*notes))
            return
    limits.check_table(len(data), len(attributes))
    yield _table([_row(number, line, attributes) for number, line in data], named, places).noting(*notes)


def _without_extras(line: str) -> tuple[str, bool]:
    """A data line without its comment and instance weight (",{5}"), and whether it had a weight."""
    if "%" in line:
        line = _BEFORE_COMMENT.match(line)[0].rstrip()  # type: ignore[index]
    start = line.rfind("{") if line.endswith("}") else -1
    if start > 0 and _WEIGHT.fullmatch(line, start):
        return line[:start].rstrip().removesuffix(",").rstrip(), True
    return line, False


def _table(rows: list[list[str | None]], attributes: dict[str, _Attribute], places: Places) -> RawTable:
    cells = pl.DataFrame(rows, dict.fromkeys(attributes, pl.String), orient="row")
    categories = [
        name
        for name, it in attributes.items()
        if it.is_nominal or (it.is_text and not is_free_text(name, cells[name].drop_nulls()))
    ]
    formats = {name: it.date_format for name, it in attributes.items() if it.date_format}
    return RawTable(
        cells, places, categories=categories, decimal=".", date_formats=formats, declared=list(attributes)
    )


def _sparse_table(data: list[tuple[int, str]], named: dict[str, _Attribute], places: Places) -> RawSparse:
    from scipy.sparse import csr_array

    names, attributes = list(named), list(named.values())
    entries = [_entries(number, line, len(names)) for number, line in data]
    rows = np.repeat(np.arange(len(data)), list(map(len, entries)))
    columns = np.array([at for row in entries for at in row], np.intp)
    texts = pl.Series([value for row in entries for value in row.values()], dtype=pl.String)
    values = texts.cast(pl.Float64, strict=False).to_numpy()
    is_number = np.array([attribute.is_number for attribute in attributes])
    is_number[columns[~np.isfinite(values)]] = False
    others, held = np.flatnonzero(~is_number).tolist(), is_number[columns]
    limits.check_table(len(data), len(others))
    cells = [[row.get(at, attributes[at].absent) for at in others] for row in entries] if others else []
    table = _table(cells, {names[at]: attributes[at] for at in others}, places)
    # Weka puts the class before a text's words, among which may be "label" or "target".
    target = next(
        (name for name, it in reversed(named.items()) if it.is_text and not it.is_number), names[-1]
    )
    matrix = csr_array((values[held], (rows[held], columns[held])), (len(data), len(names)))
    return RawSparse(replace(table, target=target), names, matrix)


def _declarations(lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes
        if line.lower().startswith("@relation"):
            continue
        # A long list of categories may run over several lines.
        while "{" in line and "}" not in line and (more := next(lines, None)):
            line += more[1]
        match = _ATTRIBUTE.match(line)
        if not match or not re.match(r"(?i)\{|numeric|real|integer|string|date", kind := match[2]):
            raise DataError(f"line {number}: {shown(line)} is no attribute of a type that a table can hold.")
        absent = _unquoted(_fields(kind[1 : kind.rfind("}")])[0]) if kind.startswith("{") else "0"
        is_text, dated = kind.lower().startswith(("{", "string")), _DATE_PATTERN.match(kind)
        date_format = _strptime_pattern(number, _unquoted(dated[1])) if dated else None
        is_number = bool(re.match(r"(?i)numeric|real|integer|\{\s*0\s*,\s*1\s*\}", kind))
        name, is_nominal = _unquoted(match[1]), kind.startswith("{")
        attributes.append(_Attribute(name, is_text, is_nominal, absent, date_format, is_number))
    raise DataError("it has no @data line, and may be cut off.")


def _strptime_pattern(number: int, java: str) -> str:
    def translated(part: re.Match[str]) -> str:
        text = part[0]
        if text.startswith("'"):
            return text[1:-1].replace("''", "'").replace("%", "%%") or "'"
        if text == "%":
            return "%%"
        if field := next((field for run, field in _DATE_FIELDS.items() if text.startswith(run)), None):
            return field
        raise DataError(
            f"line {number}: nearkin cannot read the {shown(text)} of the date format {shown(java)}."
        )

    return re.sub(r"'(?:[^']|'')*'|([A-Za-z])\1*|%", translated, java)


def _fields(line: str) -> list[str]:
    if not re.search("['\"%]", line):
        return line.split(",")
    fields = []
    for match in _FIELD.finditer(line):
        fields.append(match[1])
        if match[2] != ",":
            break
    return fields


def _unquoted(field: str) -> str:
    field = field.strip()
    quoted = len(field) > 1 and field[0] == field[-1] and field[0] in "'\""
    return re.sub(r"\\(.)", r"\1", field[1:-1]) if quoted else field


def _value(field: str) -> str | None:
    """Only a bare question mark is a missing value."""
    return None if field.strip() == "?" else _unquoted(field)


def _row(number: int, line: str, attributes: list[_Attribute]) -> list[str | None]:
    if line.startswith("{"):
        entries = _entries(number, line, len(attributes))
        return [entries.get(at, attribute.absent) for at, attribute in enumerate(attributes)]
    fields = _fields(line)
    if len(fields) == 1 < len(attributes):
        fields = re.findall(rf"{_QUOTED}|\S+", line)
    if len(fields) != len(attributes):
        raise DataError(
            f"line {number} has {counted(len(fields), 'field')}, but the file declares {len(attributes)}. "
            "It may be cut off."
        )
    return [_value(field) for field in fields]


def _entries(number: int, line: str, width: int) -> dict[int, str | None]:
    """The values that a sparse row gives, by column."""
    if not line.endswith("}"):
        raise DataError(f"line {number}: a sparse row must end in '}}'. It may be cut off.")
    row = {}
    for field in filter(str.strip, _fields(line[1:-1])):
        entry = re.fullmatch(r"\s*(\d{1,9})\s+(.+)", field)
        if not entry or int(entry[1]) >= width:
            raise DataError(f"line {number}: {shown(field)} is not an index below {width} with a value.")
        row[int(entry[1])] = _value(entry[2])
    return row
