"""Categories: "Paris", "PARIS" and "paris." are spellings of one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import polars as pl

from nearkin.tables.parsing.markers import clean_text

# A column with more distinct values holds free text or ids, which are never respelled.
MOST_CATEGORIES = 1000
_CODE = re.compile("[A-Z]{2}")
_REGION = re.compile("(?i)emea|apac|apj|latam|amer|anz|mena|europe|asia(?:.pacific)?|africa|oceania")


def is_na_a_category(distinct: set[str]) -> bool:
    """Whether "NA" is a value here: Namibia among country codes, or North America among regions.

    Capitals alone prove nothing, since R writes NA for a missing value beside CAT and DOG too.
    """
    if any(map(_REGION.fullmatch, distinct)):  # unless North America is also written in full
        return not any(re.match("(?i)(?:north.)?americas?$", value) for value in distinct)
    codes = sum(1 for value in distinct if len(value) == 2 and value != "NA" and _CODE.fullmatch(value))
    return codes >= 0.8 * (len(distinct) - ("NA" in distinct)) > 0


def _key(value: str) -> str:
    """What all spellings of a category share. In short codes, such as "a" and "A", case matters."""
    word = unicodedata.normalize("NFKC", value)
    is_word = sum(map(str.isalpha, word)) > 2 or word.lower() in ("no", "no.")
    return word.removesuffix(".").casefold() if is_word else word


def _grouped(values: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for value in values:
        groups.setdefault(_key(value), []).append(value)
    return groups


def _is_case_meaningful(spellings: list[str]) -> bool:
    """Two unusual patterns of capitals, as in the genotypes "AaBb" and "AABb", are no typing slips."""
    words = {unicodedata.normalize("NFKC", spelling).removesuffix(".") for spelling in spellings}
    return sum(it not in (it.lower(), it.upper(), it.title(), it.capitalize()) for it in words) > 1


def usual_spellings(distinct: set[str], cells: pl.Series) -> list[str]:
    """The commonest spelling of each category. `distinct` has the cleaned values of `cells`.

    Empty if spellings must be kept apart.
    """
    if len(distinct) > MOST_CATEGORIES:
        return []
    if len(set(map(_key, distinct))) == len(distinct):
        return sorted(distinct)
    written, rows = cells.drop_nulls().alias("cell").value_counts()
    counts = Counter[str]()
    for value, count in zip(clean_text(written), rows, strict=True):
        counts[value] += count
    groups = _grouped(sorted(distinct, key=lambda value: (-counts[value], value))).values()
    if any(_is_case_meaningful(group) for group in groups if len(group) > 1):
        return []
    return sorted(group[0] for group in groups)


def respellings(values: Iterable[str | None], spellings: list[str]) -> dict[str, str]:
    """Map each value that is another spelling of a known category to that category."""
    others = sorted(set(filter(None, values)).difference(spellings)) if spellings else []
    usual = _grouped(spellings if others else [])
    return {value: usual[_key(value)][0] for value in others if _key(value) in usual}
