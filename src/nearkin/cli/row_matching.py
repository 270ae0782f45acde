"""Finds the training rows of a model that the rows of a file stand for: by id, or else by their values."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.cli.models import Model, ids_of
from nearkin.io.dataset import Dataset
from nearkin.io.errors import listed, shown
from nearkin.io.names import name_key
from nearkin.io.schema import Schema

Key = tuple[Any, ...]


def key_columns(model: Model, named: list[str] | None) -> list[str]:
    """The ids that the user named; or else the first that tells all rows apart; or else all together."""
    if not named:
        return next(([name] for name, ids in model.ids.items() if _are_distinct(ids)), list(model.ids))
    known = {name_key(name): name for name in model.ids} | {name: name for name in model.ids}
    names = [part.strip() for name in named for part in ([name] if name in known else name.split(","))]
    if unknown := [name for name in names if name not in known and name_key(name) not in known]:
        held = f"Its ids are {listed(model.ids)}." if model.ids else "Name one with nearkin fit --id."
        raise ValueError(f"the model holds no id column {shown(unknown[0])}. {held}")
    return [known.get(name) or known[name_key(name)] for name in names]


def _are_distinct(ids: np.ndarray) -> bool:
    present = [value for value in ids if value is not None]
    return len(set(present)) == len(present) > 0


def ids_alone(schema: Schema, names: list[str]) -> Schema:
    """For a file that need hold nothing but these ids."""
    return replace(schema, columns=[column for column in schema.columns if column.name in names])


def id_keys(model: Model, data: Dataset, names: list[str]) -> tuple[list[Key], list[Key]]:
    """A key for each training row, and for each row of the file. One with None in it names no row."""
    given = ids_of(data)
    if absent := [name for name in names if name not in given]:
        raise ValueError(
            f"{data.name} lacks the id column {listed(absent)}, by which rows are matched. Add it, or name "
            "another with --id. --add takes all rows as new."
        )
    held, asked = zip(*(_comparable(model.ids[name], given[name]) for name in names), strict=True)
    return list(zip(*held, strict=True)), list(zip(*asked, strict=True))


def _comparable(*columns: np.ndarray) -> list[list[str | None]]:
    """A spreadsheet turns 007 into 7 or 7.0. These are one id, unless the model tells them apart."""
    exact = [pl.Series(ids.tolist(), dtype=pl.String).str.strip_chars().replace("", None) for ids in columns]
    loose = [ids.str.replace(r"^0*(\d+)(?:\.0*)?$", "$1") for ids in exact]
    return [ids.to_list() for ids in (loose if loose[0].n_unique() == exact[0].n_unique() else exact)]


def by_value(model: Model, data: Dataset, *, with_targets: bool) -> tuple[np.ndarray, np.ndarray]:
    """Mark the training rows that the file has, and the file's rows that the model has."""
    y = data.y.to_numpy() if with_targets and data.y is not None and not data.y.has_nulls() else None
    return model.fitted.matches(model.inputs(data), y)


def among(keys: list[Key], others: list[Key]) -> np.ndarray:
    wanted = {key for key in others if None not in key}
    return np.fromiter(map(wanted.__contains__, keys), bool, len(keys))


def refuse_doubtful_corrections(model: Model, data: Dataset, held: list[Key], asked: list[Key]) -> None:
    """A correction replaces one row by one row."""
    counts = Counter(asked)
    if twice := next((key for key, count in counts.items() if count > 1 and None not in key), None):
        first, second = [place for place, key in enumerate(asked) if key == twice][:2]
        raise ValueError(
            f"{data.name}: the id {listed(twice)} stands at {data.places[first]} and at "
            f"{data.places[second]}. Keep one, or take all rows as new with --add."
        )
    matched = Counter(key for key in held if key in counts and None not in key)
    if shared := next((key for key, count in matched.items() if count > 1), None):
        raise ValueError(
            f"the model has {matched[shared]} rows with the id {listed(shared)}, so it is unclear which to "
            "correct. --remove drops them all, and --add takes rows as new."
        )


def only_counts_rows(model: Model, data: Dataset, asked: list[Key]) -> bool:
    """Whether the ids run 1, 2, 3... (or from 0) over rows that are mostly not those of the model."""
    counting = any(asked == [(str(first + row),) for row in range(len(asked))] for first in (0, 1))
    return counting and by_value(model, data, with_targets=False)[1].mean() < 0.5
