"""Column names: how they are made, compared and looked up."""

import re
import unicodedata
from collections.abc import Sequence

from nearkin.io.errors import DataError, listed, option_given
from nearkin.io.options import ColumnRef, ReadOptions

_WORD_SEPARATOR = re.compile(r"[\s_]|(?<=[^\W\d])[.-]")


def unnamed(position: int) -> str:
    return f"column {position + 1}"


def column_names(given: Sequence[str], width: int) -> list[str]:
    """A distinct name for each column. One without a given name is called by its position."""
    names: dict[str, None] = {}
    for position in range(width):
        name = (" ".join(given[position].split()) if position < len(given) else "") or unnamed(position)
        # Polars would take these for patterns that select other columns.
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            name = f"({name})"
        while name in names:
            name = f"{name} ({position + 1})"
        names[name] = None
    return list(names)


def name_key(name: str) -> str:
    """What names are compared by: letter case and the separators between words are ignored."""
    return _WORD_SEPARATOR.sub("", unicodedata.normalize("NFKC", name)).casefold()


def find_column(names: list[str], reference: ColumnRef, keyword: str) -> str:
    if isinstance(reference, str):
        if reference in names:
            return reference
        alike = [name for name in names if name_key(name) == name_key(reference)]
        if len(alike) == 1:
            return alike[0]
    if str(reference).strip().isdecimal() and 1 <= int(reference) <= len(names):
        return names[int(reference) - 1]
    raise DataError(
        f"{option_given(keyword, reference)} is not a column. Give a position from 1 to {len(names)}, "
        f"or one of {listed(names, 30)}."
    )


def find_columns(names: list[str], references: Sequence[ColumnRef], keyword: str) -> set[str]:
    """A reference that is not itself a name may list several, with commas."""
    found = set()
    for reference in references:
        parts = reference.split(",") if isinstance(reference, str) and reference not in names else [reference]
        found |= {find_column(names, part, keyword) for part in parts}
    return found


def verbatim_columns(names: list[str], options: ReadOptions) -> set[str]:
    """The columns that the options ask to keep exactly as written."""
    group = () if options.group is None else [options.group]
    given = {"id": options.id, "ignore": options.ignore, "text": options.text, "group": group}
    return {
        name for keyword, references in given.items() for name in find_columns(names, references, keyword)
    }
