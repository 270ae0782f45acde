"""Finds the stored rows that the rows of a file stand for.

Only an id that the user named links a row to a stored row with other values. A guessed id must be confirmed
by the values, or the update is refused.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.io.dataset import Dataset
from nearkin.io.errors import counted, listed, names_flags, option, option_given
from nearkin.io.names import name_key, unnamed
from nearkin.predictors.contents import number_equal_rows
from nearkin.tables.diagnostics.ids import only_numbers_rows
from nearkin.workflows.inputs import inputs_for
from nearkin.workflows.row_ids import Key, ids_of, is_index

if TYPE_CHECKING:
    from nearkin.workflows.model import Model

RowId = tuple[Any, ...]  # one with None in it names no row


class Match(NamedTuple):
    stored: np.ndarray  # marks the stored rows that the file has
    given: np.ndarray  # marks the file's rows that the model has


class _Ids(NamedTuple):
    stored: list[RowId]
    given: list[RowId]

    def match(self) -> Match:
        return Match(_among(self.stored, self.given), _among(self.given, self.stored))


def rows_to_replace(model: "Model", data: Dataset, key: Key) -> np.ndarray:
    """Mark the stored rows that rows of `data` correct, one for one. Its other rows are new."""
    if not matches_by_id(model, key):
        _refuse_rows_held(model, data, key)
        return np.zeros(model.predictor.size, bool)
    ids = _ids(model, data, key, loose=True)
    if twice := _first_repeated(ids.given):
        first, second = [at for at, row_id in enumerate(ids.given) if row_id == twice][:2]
        raise ValueError(
            f"{data.name}: the id {listed(twice)} stands at {data.places[first]} and at "
            f"{data.places[second]}. Keep one, or take all rows as new with {option('add', True)}."
        )
    remedy = (
        f"Say {_id_option(key)} to replace the training rows with these ids, or {option('add', True)} to "
        "keep them."
    )
    replaced = _match_by_id(model, data, key, ids, remedy).stored
    named_in_fit = key.is_named and not key.is_confirmed
    if named_in_fit and replaced.any() and _counts_other_rows(model, data, ids.given):
        raise ValueError(f"{data.name}: {listed(key.names)} may only count this file's rows. {remedy}")
    if shared := _first_repeated(compress(ids.stored, replaced)):
        raise ValueError(
            f"the model has {ids.stored.count(shared)} rows with the id {listed(shared)}, so it is unclear "
            f"which to correct. {option('remove', True)} drops them all, and {option('add', True)} takes "
            "rows as new."
        )
    return replaced


def rows_to_remove(model: "Model", data: Dataset, key: Key) -> Match:
    """Match the rows to remove. `data` may lack the features, if rows are matched by id."""
    if matches_by_id(model, key):
        ids = _ids(model, data, key, loose=True)
        if _lists_ids_by_name(model, data, key) and not _first_repeated(ids.stored):
            key = key._replace(is_named=True)
        remedy = f"Say {_id_option(key)} to remove the training rows with these ids."
        match = _match_by_id(model, data, key, ids, remedy)
        if not key.is_named and data.schema.features and not match.given.all():
            _refuse_other_ids(model, data.take(np.flatnonzero(~match.given)), key)
        return match
    match = _match_by_value(model, data, with_targets=not data.schema.image_shape)
    if match.stored.sum() > match.given.sum() and _had_row_names(model):
        remedy = f"A fit with {option('id')} keeps the column that tells them apart."
        if key.names:
            remedy = f"If it numbers them as the training file did, say {_id_option(key)}."
        raise ValueError(
            f"{data.name}: {match.stored.sum():,} training rows have the values of its "
            f"{counted(int(match.given.sum()), 'row')}, so it is unclear which to remove. {remedy}"
        )
    return match


def _had_row_names(model: "Model") -> bool:
    """Whether the training data told rows of equal values apart, even by a column that was not kept."""
    labels = model.predictor.targets.row_labels
    has_index = isinstance(labels, np.ndarray) and labels.dtype.kind not in "iu"
    return has_index or any(column.role == "id" for column in model.schema.columns)


def matches_by_id(model: "Model", key: Key) -> bool:
    """A saved index that the user did not name may restart in each file, so it matches no rows."""
    columns = [column for column in model.schema.columns if column.name in key.names]
    return key.is_named or not all(is_index(column, model.schema) for column in columns)


def _lists_ids_by_name(model: "Model", data: Dataset, key: Key) -> bool:
    """A file of one column, headed by the id's name, counts as naming it. Not so for a row counter."""
    if data.cells is None or list(map(name_key, data.cells.columns)) != list(map(name_key, key.names)):
        return False
    name = key.names[0]
    return name != unnamed(0) and not only_numbers_rows(pl.Series(name, model.ids[name].tolist(), pl.String))


def _match_by_id(model: "Model", data: Dataset, key: Key, ids: _Ids, remedy: str) -> Match:
    linked = ids.match()
    if key.is_confirmed:
        return linked
    sure = Match(np.zeros_like(linked.stored), np.zeros_like(linked.given))
    if key.is_named:
        sure = _ids(model, data, key, loose=False).match()
    guessed = unproven = linked.given & ~sure.given
    if guessed.any() and data.schema.features:
        same = _match_by_value(model, data, ids)
        sure, unproven = Match(sure.stored | same.stored, linked.given), guessed & ~same.given
    if not unproven.any():
        return sure
    row = int(unproven.argmax())
    cause = (
        f"its {listed(key.names)} differs from a training row's in leading zeros"
        if key.is_named
        else f"a training row has the same {listed(key.names)}, which is only guessed to be an id"
    )
    values = "their other values differ" if data.schema.features else "the file has no values to compare"
    raise ValueError(f"{data.name}: {data.places[row]}: {cause}, and {values}. {remedy}")


def _counts_other_rows(model: "Model", data: Dataset, given: list[RowId]) -> bool:
    """Whether the ids count from 0 or 1 over rows that are mostly not those of the model.

    The file may have been sorted, or have lost a tenth of its rows, after they were numbered.
    """
    most = len(given) + len(given) // 10
    counting = any(set(given) <= {(str(first + row),) for row in range(most)} for first in (0, 1))
    return counting and _match_by_value(model, data, with_targets=False).given.mean() < 0.5


def _refuse_other_ids(model: "Model", unmatched: Dataset, key: Key) -> None:
    """Rows to remove may have been numbered anew, and must not stay as if the model lacked them."""
    if (held := _match_by_value(model, unmatched).given).any():
        raise ValueError(
            f"{unmatched.name}: {unmatched.places[int(held.argmax())]}: a training row has these values, but "
            f"another {listed(key.names)}. Correct the ids, or say {_id_option(key)} to go by them alone."
        )


def _refuse_rows_held(model: "Model", data: Dataset, key: Key) -> None:
    """Without ids, a file that is given again would double its rows."""
    if _match_by_value(model, data).given.all():
        raise ValueError(
            f"the model already holds each of the {counted(len(data), 'row')} of {data.name}, and has no "
            f"ids to tell them apart. {option('add', True)} takes them once more."
        )
    if key.names and set(key.names) <= set(ids_of(data)):
        ids = _ids(model, data, key, loose=True)
        repeats = _match_by_value(model, data, ids).given.sum()
        if repeats > ids.match().given.sum() / 2:
            raise ValueError(
                f"{data.name}: the model already holds {repeats:,} of its rows, under the same row numbers. "
                f"Say {_id_option(key)} to match rows by those numbers, or {option('add', True)} to take "
                "all rows as new."
            )


def _ids(model: "Model", data: Dataset, key: Key, *, loose: bool) -> _Ids:
    given = ids_of(data)
    if absent := [name for name in key.names if name not in given]:
        raise ValueError(
            f"{data.name} lacks the id column {listed(absent)}, by which rows are matched. Add it, or name "
            f"another with {option('id')}. {option('add', True)} takes all rows as new."
        )
    columns = [_comparable(model.ids[name], given[name], loose) for name in key.names]
    return _Ids(*(list(zip(*side, strict=True)) for side in zip(*columns, strict=True)))


def _comparable(stored: np.ndarray, given: np.ndarray, loose: bool) -> list[list[str | None]]:
    """Normalise ids: 7.0 becomes 7 and, if `loose`, so does 007, unless that would merge stored ids."""
    columns = [pl.Series(ids.tolist(), dtype=pl.String) for ids in (stored, given)]
    columns = [ids.str.strip_chars().replace("", None) for ids in columns]
    for pattern in [r"^(\d+)\.0*$", r"^0+(\d+)$"][: 1 + loose]:
        shorter = [ids.str.replace(pattern, "$1") for ids in columns]
        if shorter[0].n_unique() == columns[0].n_unique():
            columns = shorter
    return [ids.to_list() for ids in columns]


def _match_by_value(
    model: "Model", data: Dataset, ids: _Ids | None = None, *, with_targets: bool = True
) -> Match:
    """Rows match where their features do, their `ids` if given, and their targets if the file's has one."""
    ids = ids or _Ids([()] * model.predictor.size, [()] * len(data))
    numbers = number_equal_rows(model.predictor, inputs_for(model.predictor, data))
    stored, given = (
        [(*row_id, number) for row_id, number in zip(row_ids, row_numbers.tolist(), strict=True)]
        for row_ids, row_numbers in zip(ids, numbers, strict=True)
    )
    targets = data.y.to_list() if with_targets and data.y is not None else [None] * len(data)
    given = [row if target is None else (*row, target) for row, target in zip(given, targets, strict=True)]
    whole = [
        (*row, target)
        for row, target in zip(stored, model.predictor.targets.y().ravel().tolist(), strict=True)
    ]
    return Match(_among(stored, given) | _among(whole, given), _among(given, stored + whole))


def _among(rows: list[RowId], others: list[RowId]) -> np.ndarray:
    wanted = {row for row in others if None not in row}
    return np.fromiter(map(wanted.__contains__, rows), bool, len(rows))


def _first_repeated(ids: Iterable[RowId]) -> RowId | None:
    return next((row_id for row_id, count in Counter(ids).items() if count > 1 and None not in row_id), None)


def _id_option(key: Key) -> str:
    """The option that names this key, for a message."""
    if len(key.names) > 1 and not names_flags():
        return option("id", key.names)
    return " ".join(option("id", it) if it.isidentifier() else option_given("id", it) for it in key.names)
