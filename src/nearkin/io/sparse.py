"""Wide tables that hold mostly zeros. Their features stay in a sparse matrix."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nearkin.io import limits
from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError, counted, listed
from nearkin.io.matching import UNUSED_COLUMNS, Matcher
from nearkin.io.names import find_column, find_columns
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawSparse, RawTable
from nearkin.io.roles import interpret
from nearkin.io.schema import Column, Schema


def from_sparse(name: str, raw: RawSparse, options: ReadOptions, schema: Schema | None) -> Dataset | RawTable:
    """A `Dataset` with a sparse X, or an ordinary table if the features are better held dense."""
    raw = replace(raw, table=replace(raw.table, layout=raw.layout))
    if schema and schema.sparse:
        return _matched(name, raw, options, schema)
    if limits.is_worth_keeping_sparse(raw.values.shape[0], len(raw.names), raw.values.nnz):
        if schema is None:
            return _interpreted(name, raw, options) or _dense(raw, raw.names)
        if schema.named:
            known = {column.name for column in schema.columns}
            table = _dense(raw, [it for it in raw.names if it in known])
            return table.noting(*_unused(raw, known))
    return _dense(raw, raw.names)


def _dense(raw: RawSparse, names: list[str]) -> RawTable:
    limits.check_table(raw.values.shape[0], len(names))
    columns = raw.table.cells.to_dict()
    numbers = [name for name in names if name not in columns]
    values = _select(raw, numbers).toarray(order="F")
    columns |= {name: pl.Series(name, column) for name, column in zip(numbers, values.T, strict=True)}
    return replace(raw.table, cells=pl.DataFrame([columns[name] for name in names]))


def _select(raw: RawSparse, names: list[str]) -> csr_array:
    positions = {name: at for at, name in enumerate(raw.names)}
    return raw.values[:, [positions[name] for name in names]].sorted_indices()


def _unused(raw: RawSparse, known: set[str]) -> list[str]:
    extra = [raw.names[at] for at in np.unique(raw.values.indices) if raw.names[at] not in known]
    return [f"{UNUSED_COLUMNS}: {listed(extra)}."] if extra else []


def _interpreted(name: str, raw: RawSparse, options: ReadOptions) -> Dataset | None:
    """None where a feature has text or missing values, which a sparse matrix cannot hold."""
    if np.isin(raw.values.data, pl.Series(options.missing, dtype=pl.String).cast(float, strict=False)).any():
        return None
    # The columns that the options name get their roles as in any table. All others are features.
    single = {
        option: find_column(raw.names, given, option)
        for option in ("target", "group", "time")
        if (given := getattr(options, option)) is not None
    }
    several = {
        option: list(find_columns(raw.names, getattr(options, option), option))
        for option in ("ignore", "id", "keep", "text")
    }
    named = {*raw.table.cells.columns, raw.table.target, *single.values()}.union(*several.values())
    # `interpret` needs at least one feature.
    several["keep"] += [it for it in raw.names if it not in named][:1]
    named.update(several["keep"])
    table = _dense(raw, [it for it in raw.names if it in named])
    data = interpret(name, table, replace(options, **single, **several))  # type: ignore[arg-type]
    assert isinstance(data.X, pl.DataFrame)
    if any(it.name in raw.table.cells or not it.dtype.is_numeric() for it in data.X):
        return None
    described = {column.name: column for column in data.schema.columns}
    columns = [described.get(it) or Column(it, "number") for it in raw.names]
    schema = replace(data.schema, columns=columns, sparse=True)
    X = _select(raw, schema.feature_names)
    notes = [*data.notes, f"The features are held as a sparse matrix of {counted(X.nnz, 'value')}."]
    return replace(data, X=X, schema=schema, notes=notes).labelled()


def _matched(name: str, raw: RawSparse, options: ReadOptions, schema: Schema) -> Dataset:
    others = [column for column in schema.columns if column.role != "feature"]
    features, present = schema.feature_names, set(raw.names)
    if not schema.named:  # a model that was fitted in Python takes the columns in their order
        features = [it for it in raw.names if it not in raw.table.cells][: len(features)]
    if absent := [it for it in features if it not in present]:
        raise DataError(f"it lacks {counted(len(absent), 'column')} of the training data: {listed(absent)}.")
    if text := [it for it in raw.table.cells.columns if it in features]:
        raise DataError(f"{listed(text)} must hold a number in every row, as in the training data.")
    X = _select(raw, features)
    X.resize(X.shape[0], len(schema.features))
    table = _dense(raw, [it.name for it in others if it.name in present])
    data = Matcher(name, replace(schema, columns=others, named=True), options)(table)
    # Results show a row's line number in place of its features.
    cells = pl.DataFrame([pl.Series(raw.places.unit, raw.places.positions), *table.cells])
    notes = [*data.notes, *_unused(raw, {*features, *table.cells.columns})]
    return replace(data, X=X, schema=schema, cells=cells, notes=notes)
