"""Weka's ARFF, dense or sparse. The file declares its own names and types."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.io import limits
from nearkin.io.errors import DataError, counted, shown
from nearkin.io.names import column_names
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawTable
from nearkin.io.schema import Schema
from nearkin.io.source import Source

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_FIELD = re.compile(rf"""\s*((?:\d+\s+)?(?:{_QUOTED})|[^,%]*)\s*(,|%.*|$)""")


class _Attribute(NamedTuple):
    name: str
    is_text: bool
    # What a sparse row means by leaving it out.
    absent: str


def read_arff(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawTable]:
    text = b"".join(source.text(options.encoding)).decode()
    stripped = enumerate(map(str.strip, text.split("\n")), 1)
    lines = ((number, line) for number, line in stripped if line and not line.startswith("%"))
    attributes = _declarations(lines)
    data = list(lines)
    limits.check_table(len(data), len(attributes))
    rows = [_row(number, line, attributes) for number, line in data]
    names = column_names([attribute.name for attribute in attributes], len(attributes))
    cells = pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")
    categories = [name for name, attribute in zip(names, attributes, strict=True) if attribute.is_text]
    places = Places("line", np.array([number for number, _ in data]))
    yield RawTable(cells, places, categories=categories, decimal=".", declared=names)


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
        attributes.append(_Attribute(_unquoted(match[1]), kind.lower().startswith(("{", "string")), absent))
    raise DataError("it has no @data line, and may be cut off.")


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


def _row(number: int, line: str, attributes: list[_Attribute]) -> list[str]:
    if line.startswith("{"):
        return _sparse_row(number, line, attributes)
    fields = _fields(line)
    if len(fields) == 1 < len(attributes):
        fields = re.findall(rf"{_QUOTED}|\S+", line)
    if len(fields) != len(attributes):
        raise DataError(
            f"line {number} has {counted(len(fields), 'field')}, but the file declares {len(attributes)}. "
            "It may be cut off."
        )
    return [_unquoted(field) for field in fields]


def _sparse_row(number: int, line: str, attributes: list[_Attribute]) -> list[str]:
    if not line.endswith("}"):
        raise DataError(f"line {number}: a sparse row must end in '}}'. It may be cut off.")
    row = [attribute.absent for attribute in attributes]
    for field in filter(str.strip, _fields(line[1:-1])):
        entry = re.fullmatch(r"\s*(\d{1,9})\s+(.+)", field)
        if not entry or int(entry[1]) >= len(row):
            raise DataError(f"line {number}: {shown(field)} is not an index below {len(row)} with a value.")
        row[int(entry[1])] = _unquoted(entry[2])
    return row
