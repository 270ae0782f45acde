"""The group or time of each stored row, so that rows added later are left out together with their group."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from nearkin.io.dataset import Dataset
from nearkin.io.errors import DataError
from nearkin.io.matching import Matcher
from nearkin.io.options import ReadOptions
from nearkin.io.raw import RawTable
from nearkin.learning.splits import periods
from nearkin.workflows.splitting import group_names, numbered


@dataclass(frozen=True)
class Grouping:
    """The column that was named as `group` or `time`, as a model keeps it."""

    column: str
    by_time: bool
    values: np.ndarray  # for each row, its time as a number, or a hash of its group's name

    @classmethod
    def of(cls, train: Dataset) -> Self | None:
        if train.times is not None:
            return cls(train.times.name, True, times_as_numbers(train.times))
        return None if train.groups is None else cls(train.groups.name, False, _hashes(train.groups))

    def extended(self, data: Dataset) -> Self:
        """Rows of a file that lacks the column are one new group, or come after all others."""
        if self.by_time:
            added = np.nan_to_num(times_in(data, self.column), nan=self.values.max() + 1)
        elif (groups := _cells(data, self.column)) is not None:
            added = _hashes(groups)
        else:
            added = np.frombuffer(os.urandom(8), np.uint64).repeat(len(data))
        return replace(self, values=np.concatenate([self.values, added]))

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def numbers(self) -> np.ndarray:
        """The groups that a fit on these rows would have."""
        return periods(self.values) if self.by_time else numbered(pl.Series(self.values))


def times_in(data: Dataset, name: str) -> np.ndarray:
    """Read the training data's time column from other rows, as numbers. They are NaN if it is absent."""
    if (cells := _cells(data, name)) is not None:
        columns = [replace(column, role="feature") for column in data.schema.columns if column.name == name]
        match = Matcher(data.name, replace(data.schema, columns=columns), ReadOptions())
        with suppress(DataError):
            times = match(RawTable(cells.alias(name).to_frame(), data.places, layout=data.layout)).X
            return times_as_numbers(pl.DataFrame(times).to_series())
    return np.full(len(data), np.nan)


def times_as_numbers(times: pl.Series) -> np.ndarray:
    return (times.dt.epoch("us") if times.dtype.is_temporal() else times).cast(pl.Float64).to_numpy()


def _cells(data: Dataset, name: str) -> pl.Series | None:
    names = [own for own, known in data.known_as.items() if known == name]
    return data.cells[names[0]] if names and data.cells is not None else None


def _hashes(groups: pl.Series) -> np.ndarray:
    return np.array([xxh3_64_intdigest(name.encode()) for name in group_names(groups)], np.uint64)
