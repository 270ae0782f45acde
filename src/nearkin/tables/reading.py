"""Reads any data frame or array as a `Table`: training rows, and queries in the same way."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from nearkin.runtime.warn import warn
from nearkin.search.values import EXACT_INTEGERS
from nearkin.tables.columns import (
    DATE,
    TEXT,
    VECTOR,
    Table,
    empty_column,
    empty_like,
    is_missing,
    is_missing_value,
    kind_of,
)
from nearkin.tables.conversion import convert_to, kind_of_values
from nearkin.tables.encoding.scaling import refuse_inexact_integers
from nearkin.tables.frames import column_labels, has_names, is_frame, untyped_columns
from nearkin.tables.parsing.column import Column
from nearkin.tables.parsing.errors import CellError
from nearkin.tables.parsing.sentinels import find_sentinel
from nearkin.tables.vectors import as_vectors, is_list

_REMEDIES = {
    "value": "Correct it, or make it a missing value. For categories, use a categorical type.",
    "decimal": "Convert the column to numbers, or read the file with nearkin.read and its option decimal.",
    "dates": "Convert the column to dates, or read the file with nearkin.read and its option dates.",
}


def read_table(X: Any) -> Table:
    """Copy training data into a `Table`, and decide the kind of each column."""
    return read_declared(X, ())[0]


def read_declared(X: Any, as_text: Sequence[str | int]) -> tuple[Table, set[str]]:
    """As `read_table`, but columns given by name or position stay text. Also names all that are declared."""
    names, columns, categories = untyped_columns(X)
    categories |= {name for at, name in enumerate(names) if name in as_text or at in as_text}
    parsed = _parse_text_columns(dict(zip(names, columns, strict=True)), categories, is_frame(X))
    typed, formats = [], []
    for name, column in zip(names, columns, strict=True):
        if _has_lists(column):
            typed.append(as_vectors(column, name))
            continue
        if name in parsed and parsed[name][0].kind == VECTOR:
            typed.append(as_vectors(column, name, parsed[name][0].width))
            continue
        if name in parsed:
            described, values = parsed[name]
        else:
            kind = TEXT if name in categories else kind_of_values(column)
            described, values = None, np.array(convert_to(column, kind, name))
        if column.dtype.kind == "O" and values.dtype.kind == "f" and (np.abs(values) >= EXACT_INTEGERS).any():
            # Integers with missing values have just become floats, so rounding cannot be detected later.
            whole = [int(value) for value in column if isinstance(value, Integral)]
            refuse_inexact_integers(name, min(whole, default=0), max(whole, default=0))
        if (sentinel := find_sentinel(values)) is not None:
            warn(f"In column {name!r}, {sentinel:g} is taken for a missing value.")
            described = replace(described or Column(name, "number", decimal="."), sentinel=sentinel)
            values = np.where(values == sentinel, np.nan, values)
        typed.append(values)
        formats += [described] if described else []
    return Table(names, typed, tuple(formats)), categories


def _parse_text_columns(
    columns: dict[str, np.ndarray], categories: set[str], is_frame: bool
) -> dict[str, tuple[Column, np.ndarray]]:
    """The description and the values of each column that has strings, and is not declared categorical."""
    texts = {
        name: convert_to(column, TEXT, name)
        for name, column in columns.items()
        if name not in categories and not _has_lists(column) and _has_strings(column)
    }
    if not texts:
        return {}
    from nearkin.tables.parsing.text_columns import parse_training  # Polars is slow to import

    floats = (column[np.isfinite(column)] for column in columns.values() if column.dtype.kind == "f")
    has_fractions = any((column % 1).any() for column in floats)
    try:
        parsed = parse_training(
            texts, is_frame=is_frame, is_typed=len(texts) < len(columns), has_fractions=has_fractions
        )
    except CellError as error:
        raise ValueError(
            f"Column {error.column!r} holds {error.value!r} at position {error.rows[0]}, {error.cause}. "
            + _REMEDIES[error.problem]
        ) from None
    for name, (_, values) in parsed.items():
        if is_missing(values).all():  # later rows may bring values of any kind
            parsed[name] = Column(name), empty_column(len(values), TEXT)
    return parsed


def _has_lists(column: np.ndarray) -> bool:
    if column.ndim == 2 or column.dtype.kind != "O":
        return column.ndim == 2
    return is_list(next((value for value in column if is_list(value) or not is_missing_value(value)), None))


def _has_strings(column: np.ndarray) -> bool:
    code = column.dtype.kind
    return code in "UT" or (code == "O" and any(isinstance(value, str) for value in column))


def read_like(X: Any, training: Table, needed: Sequence[int], named: bool, owner: str) -> Table:
    """Read queries as `training` was read: by name if that was `named` and X has names, or else by position.

    A column that is not `needed` may be of another kind or, among names, absent. It then counts as empty.
    """
    if named and is_frame(X) and (has_names(X) or {*map(str, column_labels(X))} >= {*training.names}):
        found = dict(zip(*untyped_columns(X, training.names)[:2], strict=True))
        if absent := [training.names[at] for at in needed if training.names[at] not in found]:
            raise ValueError(
                f"X lacks columns that {owner} was fitted on: {', '.join(map(repr, absent[:10]))}. "
                f"Its columns are {', '.join(map(repr, column_labels(X)[:20]))}."
            )
        columns = [found[name] if name in found else np.full(len(X), np.nan) for name in training.names]
    else:
        columns = untyped_columns(X)[1]
        if len(columns) != len(training.names):
            raise ValueError(
                f"X has {len(columns)} features, but {owner} is expecting {len(training.names)} features "
                "as input."
            )

    formats = {described.name: described for described in training.formats}

    def convert(at: int) -> np.ndarray:
        column, kind, name = columns[at], kind_of(training.columns[at]), training.names[at]
        try:
            if kind == VECTOR:
                known = training.columns[at]  # in its precision, so that equal vectors stay equal
                return as_vectors(column, name, known.shape[1]).astype(known.dtype, copy=False)
            if _has_lists(column):
                raise ValueError(f"Column {name!r} holds lists, but did not in training.")
            # Unused text is only shown, and is best shown as it was given.
            described = formats.get(name) if kind != TEXT or at in needed else None
            return _convert_like(column, kind, name, described)
        except ValueError:
            if at in needed:
                raise
            return empty_like(training.columns[at], len(column))

    return Table(training.names, list(map(convert, range(len(columns)))))


def _convert_like(column: np.ndarray, kind: str, name: str, described: Column | None) -> np.ndarray:
    """Convert a column of queries to the `kind` of the training column, whose format is `described`."""
    if kind == TEXT:
        values = convert_to(column, TEXT, name)
        # Known categories need no parsing, which keeps the prediction of a single row fast.
        is_clean = described is None or set(values.tolist()).difference(described.spellings) <= {None}
    elif is_clean := not _has_strings(column):
        values = convert_to(column, kind, name)
    else:
        values = convert_to(column, TEXT, name)
    if not is_clean:
        from nearkin.tables.parsing.text_columns import parse_like  # Polars is slow to import

        try:
            values = parse_like(
                values, described or Column(name, "date" if kind == DATE else "number", decimal=".")
            )
        except CellError as error:
            raise ValueError(
                f"Column {name!r} should hold {kind}s, as it did in training. At position {error.rows[0]} it "
                f"holds {error.value!r}, {error.cause}."
            ) from None
    elif described and described.sentinel is not None:
        values = np.where(values == described.sentinel, np.nan, values)
    return values
