"""Which id columns a model keeps, and whether the user named them or they are a guess."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import listed, option, shown
from nearkin.io.names import name_key, unnamed
from nearkin.io.schema import Column, Schema
from nearkin.tables.diagnostics.ids import index_names, is_named_as_id


class Key(NamedTuple):
    """The id columns by which a file's rows are matched to stored rows. There may be none."""

    names: list[str]
    # The user named them, in the fit or in this update. Otherwise they are a guess.
    is_named: bool = False
    # The user named them in this update, and so confirms that this file's ids are the model's.
    is_confirmed: bool = False


def ids_of(data: Dataset) -> dict[str, np.ndarray]:
    """Give the ids of some rows as text, under the training data's names for them."""
    return {data.known_as.get(cells.name, cells.name): cells.cast(pl.String).to_numpy() for cells in data.ids}


def ids_to_keep(train: Dataset, named: list[str]) -> dict[str, np.ndarray]:
    """Those that the user named, or else one guess. Other unused columns, such as notes, may be private."""
    ids = ids_of(train)
    return {name: ids[name] for name in named or _likeliest_id(train.schema, ids)}


def _likeliest_id(schema: Schema, ids: dict[str, np.ndarray]) -> list[str]:
    """One called an id, or else the column that opens the table, or else one that numbers the rows."""
    columns = [column for column in schema.columns if not is_index(column, schema)]
    called_id = [it.name for it in columns if it.name in ids and is_named_as_id(it.name)]
    called_id.sort(key=lambda name: not _are_distinct(ids[name]))
    numbers = [it.name for it in schema.columns if it.kind == "number" or is_index(it, schema)]
    return [name for name in [*called_id, *(it.name for it in columns[:1]), *numbers] if name in ids][:1]


def _are_distinct(ids: np.ndarray) -> bool:
    return len(set(ids.tolist()) - {None}) == len(ids)


def is_index(column: Column, schema: Schema) -> bool:
    """Whether a guessed id is the index that pandas or R saves, which may start anew in each file."""
    named_so = column.name in (*index_names([column.name]), unnamed(0), "index", "level_0", "rownames")
    return schema.named and column.role == "id" and named_so


def choose_key(schema: Schema, ids: dict[str, np.ndarray], at_fit: list[str], given: list[str] | None) -> Key:
    """`at_fit` and `given` are the columns that the user named, in the fit and for this update."""
    if not given:
        return Key(at_fit, is_named=True) if at_fit else Key(_likeliest_id(schema, ids) or list(ids)[:1])
    known = {name_key(name): name for name in ids} | {name: name for name in ids}
    known = {str(at): it.name for at, it in enumerate(schema.columns, 1) if it.name in ids} | known
    names = [part.strip() for name in given for part in ([name] if name in known else name.split(","))]
    if unknown := [name for name in names if name not in known and name_key(name) not in known]:
        held = f" Its ids are {listed(ids)}." if ids else ""
        raise ValueError(
            f"the model holds no id column {shown(unknown[0])}.{held} A fit with {option('id')} makes it "
            "keep one."
        )
    return Key([known.get(name) or known[name_key(name)] for name in names], True, True)
