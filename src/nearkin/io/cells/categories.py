"""Text that names categories: one category however it was typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import polars as pl

from nearkin.io.cells.markers import tidied

# A column with more values than this holds free text or ids, where each letter counts.
MOST_CATEGORIES = 1000
_CODE = re.compile("[A-Z]{2}")
_REGION = re.compile("(?i)emea|apac|apj|latam|amer|anz|mena|europe|asia(?:.pacific)?|africa|oceania")


def holds_codes(distinct: set[str]) -> bool:
    """Whether "NA" would be at home among these values, as Namibia is among country codes.

    Beside regions it is North America. Capitals alone show nothing: R writes NA beside CAT and DOG too.
    """
    # Beside "North America" in full, it is a gap again.
    if any(map(_REGION.fullmatch, distinct)):
        return not any(re.match("(?i)(?:north.)?americas?$", value) for value in distinct)
    codes = sum(1 for value in distinct if len(value) == 2 and value != "NA" and _CODE.fullmatch(value))
    return codes >= 0.8 * (len(distinct) - ("NA" in distinct)) > 0


def _key(value: str) -> str:
    """What the spellings of one word share. In short codes, such as "a" and "A", case matters."""
    word = unicodedata.normalize("NFKC", value)
    is_word = sum(map(str.isalpha, word)) > 2 or word.lower() in ("no", "no.")
    return word.removesuffix(".").casefold() if is_word else word


def _grouped(values: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for value in values:
        groups.setdefault(_key(value), []).append(value)
    return groups


def _is_formula(spellings: list[str]) -> bool:
    """Two odd patterns of capitals, as in "AaBb" and "AABb", are no slips of typing."""
    words = {unicodedata.normalize("NFKC", spelling).removesuffix(".") for spelling in spellings}
    return sum(it not in (it.lower(), it.upper(), it.title(), it.capitalize()) for it in words) > 1


def usual_spellings(distinct: set[str], cells: pl.Series) -> list[str]:
    """The commonest spelling of each category, given the different tidy values of these cells."""
    if len(distinct) > MOST_CATEGORIES:
        return []
    # Values that differ in more than `_key` could ever overlook need no counting.
    lines = unicodedata.normalize("NFKC", "\n".join(distinct)).casefold().replace(".", "").split("\n")
    if len(set(lines)) == len(lines):
        return sorted(distinct)
    written, counts = dict(cells.drop_nulls().alias("").value_counts().rows()), Counter[str | None]()
    for cell, value in tidied(written).items():
        counts[value] += written[cell]
    groups = _grouped(sorted(distinct, key=lambda value: (-counts[value], value))).values()
    if any(_is_formula(group) for group in groups if len(group) > 1):
        return []
    return sorted(group[0] for group in groups)


def respellings(values: Iterable[str | None], spellings: list[str]) -> dict[str, str]:
    """The values that are other spellings of a known category, each with that category."""
    others = sorted(set(filter(None, values)).difference(spellings)) if spellings else []
    usual = _grouped(spellings if others else [])
    return {value: usual[_key(value)][0] for value in others if _key(value) in usual}
