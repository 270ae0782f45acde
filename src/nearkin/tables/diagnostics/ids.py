"""Detects id columns, which name rows and say nothing about them: ids, row numbers and saved indexes."""

import re

import numpy as np
import polars as pl

# Things that a row can stand for. With these, "userid" is an id, but "paid" and "lipid" are not.
_ENTITY = (
    "account|case|client|customer|employee|event|item|member|movie|name|object|order|passenger|patient|"
    "person|player|product|record|sample|session|student|subject|transaction|user"
)
_ID_WORD = re.compile(rf"(?:\w*(?:{_ENTITY})|u|uu|gu)?id|identifier")
_ROW_NUMBER_NAMES = {"rowid", "row id", "rownames", "rownum", "row no", "row number", "序号"}
_ID_NAMES = {*_ROW_NUMBER_NAMES, "编号"}
# What pandas, Polars, Dask and R call an index that was saved without a name.
_INDEX_NAME = re.compile(r"|Unnamed: 0(?:\.\d+)*|__index_level_\d+__|__null_dask_index__|\.\.\.1")
# Names that a measurement may have too, so the values must also look like row numbers.
_COUNTER_NAMES = {"#", "no", "nr", "row", "index", "idx", "level 0", "s no", "sl no", "serial no"}
_COUNTER_WORD = re.compile(rf"{_ENTITY}|#|\d+|c0|code|idx|index|key|n|no|nr|num|number|seq")
_CODE_NAME = re.compile(
    r"\b(?:(?:zip|post|postal|area|bar) ?code|zip|plz|postleitzahl|(?:tele|cell)?phone|telefon|tel|fax|"
    r"mobile|ssn|isbn|ean|sku)(?: ?(?:number|nummer|num|no|nr|#))?(?: ?\d)?$"
)
_SMALLEST_CODE = 100  # a column "phone" of smaller numbers counts something
_QUANTITY_WORD = re.compile(
    "(?:second|minute|hour|day|doy|week|month|quarter|year|time|period|step|epoch|age|amount|angle|area|"
    "count|depth|distance|dose|floor|height|length|percent|price|size|speed|temperature|weight|width)s?"
)
# With fewer rows, values that never repeat may do so by chance.
_FEW_ROWS, _MANY_ROWS = 10, 100
_MOST_GRADES = 20  # a column named "index" with no more distinct values than this is a rating
MOST_INDEX_LEVELS = 3  # more unnamed columns than this are a header with missing names
VARIED_TEXT = "its text seldom repeats"
SAVED_INDEX = "it is a saved index"


def words_of(name: str) -> list[str]:
    """The words of a column's name, in lower case."""
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_as_id(name: str) -> bool:
    """True for "id", "Patient ID", "userId", "id_client" and the like, but not for "amount_paid"."""
    words = words_of(name)
    return any(map(_ID_WORD.fullmatch, words[:1] + words[-1:])) or " ".join(words) in _ID_NAMES


def holds_codes(name: str, values: np.ndarray) -> bool:
    """Whether these numbers are no amounts: postcodes, phone numbers, customer numbers and the like."""
    words = words_of(name)
    is_named = _CODE_NAME.search(" ".join(words)) or (len(words) > 1 and names_an_entity(name))
    if not (is_named and values.dtype.kind in "iuf" and len(values)):
        return False
    return bool(np.median(values) >= _SMALLEST_CODE and (values == np.floor(values)).all())


def names_an_entity(name: str) -> bool:
    """True for "patient", "Subject no" and "customer_name", but not for "patient_age"."""
    words = words_of(name)
    return bool(words and re.fullmatch(_ENTITY, words[0])) and all(map(_COUNTER_WORD.fullmatch, words))


def index_names(names: list[str]) -> list[str]:
    """The columns that are named as a saved index. pandas reads a second level as "Unnamed: 1"."""
    levels = next((at for at, name in enumerate(names) if name != f"Unnamed: {at}"), 0)
    levels = levels if levels <= MOST_INDEX_LEVELS else 0
    return [name for at, name in enumerate(names) if at < levels or _INDEX_NAME.fullmatch(name)]


def only_numbers_rows(ids: pl.Series) -> bool:
    """Whether a column that was taken for an id merely numbers the rows, or is a saved index.

    Another file may give the same values to other rows. The values may be numbers, or the text of them.
    """
    name = " ".join(words_of(ids.name))
    if _INDEX_NAME.fullmatch(ids.name) or name in _ROW_NUMBER_NAMES or re.fullmatch(r"index|level 0", name):
        return True
    are_numbers = ids.cast(pl.String).str.contains(r"^\s*(?:-?\d+(?:[.,]0*)?)?\s*$").all()
    return are_numbers and not is_named_as_id(ids.name)


def identifier_reason(values: pl.Series, *, first: bool = False) -> str | None:
    """Why this column is taken for an id, or None if it is not. `first` says that it opens its table."""
    if _INDEX_NAME.fullmatch(values.name):
        return SAVED_INDEX
    words = words_of(values.name)
    named, counter = is_named_as_id(values.name), " ".join(words) in _COUNTER_NAMES
    if not (first or named or counter or values.dtype == pl.String):
        return None
    values = values.drop_nulls() if values.has_nulls() else values
    whole = values.dtype.is_integer() or (values.dtype.is_float() and (values == values.floor()).all())
    if len(values) < 2 or not (whole or values.dtype == pl.String):
        return None
    # Sorting hashes is ten times quicker than `n_unique` on text that seldom repeats.
    hashes = np.sort(values.to_frame().hash_rows().to_numpy())
    rows, distinct = len(values), 1 + np.count_nonzero(hashes[1:] != hashes[:-1])
    if whole and distinct == rows and (counter or (_counts_rows(values) and not _names_a_quantity(words))):
        return "it numbers the rows"
    if whole and counter and distinct > _MOST_GRADES:
        # Joined tables each bring their own numbers. `reset_index` puts them first, in any order.
        is_reset = first and values.name in ("index", "level_0")
        if is_reset or (values.diff() == 1).sum() > 0.9 * rows:
            return "it numbers the rows, and starts again"
    # An id that groups many rows, such as a shop's, is a category.
    if named and distinct > rows / 2:
        return "it is named as an id, and its values seldom repeat"
    if not whole and rows >= _FEW_ROWS and distinct >= 0.8 * rows:
        return VARIED_TEXT
    return None


def last_resort_texts(reasons: dict[str, str], columns: int) -> list[str]:
    """If all `columns` look like ids, give those of names or titles: their spelling is all there is."""
    return [name for name, why in reasons.items() if why == VARIED_TEXT and len(reasons) >= columns]


def _names_a_quantity(words: list[str]) -> bool:
    """True for "week", "day_number" and "shelf position", but not for "obs" or "case number"."""
    is_described = len(words) > 1 and not _COUNTER_WORD.fullmatch(words[-1])
    return is_described or any(map(_QUANTITY_WORD.fullmatch, words))


def _counts_rows(distinct: pl.Series) -> bool:
    """Whether distinct whole numbers are consecutive, and too many to be so by chance. Years are not ids."""
    ordered = distinct.sort()
    low, high, rows = ordered[0], ordered[-1], len(distinct)
    if high - low + 1 != rows or 1500 < low < high < 2200:
        return False
    if low in (0, 1):
        return rows >= _FEW_ROWS or (rows > 3 and distinct.is_sorted())
    return rows >= _MANY_ROWS
