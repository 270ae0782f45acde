"""Text that names categories: one category however it was typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

import polars as pl

# A column with more values than this holds free text or ids, where each letter counts.
_MOST_CATEGORIES = 1000
_CODE = re.compile("[A-Z]{2}")


def holds_codes(distinct: Iterable[str]) -> bool:
    """Whether "NA" would be at home among these values, as Namibia is among country codes."""
    codes = [bool(_CODE.fullmatch(value)) for value in distinct if value != "NA"]
    return sum(codes) >= 0.8 * len(codes) > 0


def _key(value: str) -> str:
    """What the spellings of one word share. In short codes, such as "a" and "A", case matters."""
    word = unicodedata.normalize("NFKC", value)
    is_word = sum(map(str.isalpha, word)) > 2 or word.lower() in ("no", "no.")
    return word.removesuffix(".").casefold() if is_word else word


def _grouped(values: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for value in values:
        groups[_key(value)].append(value)
    return groups


def _is_formula(spellings: list[str]) -> bool:
    """Two odd patterns of capitals, as in "AaBb" and "AABb", are no slips of typing."""
    words = {unicodedata.normalize("NFKC", spelling).removesuffix(".") for spelling in spellings}
    return (
        sum(word not in (word.lower(), word.upper(), word.title(), word.capitalize()) for word in words) > 1
    )


def usual_spellings(counts: Mapping[str, int]) -> list[str]:
    """The commonest spelling of each category."""
    if len(counts) > _MOST_CATEGORIES:
        return []
    groups = _grouped(sorted(counts, key=lambda value: (-counts[value], value))).values()
    if any(_is_formula(group) for group in groups if len(group) > 1):
        return []
    return sorted(group[0] for group in groups)


def respellings(values: pl.Series, spellings: list[str]) -> dict[str, str]:
    """The values that are other spellings of a known category, each with that category."""
    if not spellings:
        return {}
    others = sorted(set(values.unique().to_list()) - {None, *spellings})
    usual = _grouped(spellings if others else [])
    return {value: usual[_key(value)][0] for value in others if _key(value) in usual}
