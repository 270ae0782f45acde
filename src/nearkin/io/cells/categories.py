"""Text that names categories: one category however it was typed."""

import unicodedata
from collections import defaultdict

import polars as pl

# A column with more values than this holds free text or ids, where each letter counts.
_MOST_CATEGORIES = 1000


def holds_codes(values: pl.Series) -> bool:
    """Whether "NA" would be at home among these values, as Namibia is among country codes."""
    distinct = values.drop_nulls().unique()
    others = distinct.filter(distinct != "NA")
    return len(others) > 1 and bool(others.str.contains(r"^[A-Z]{2}$").sum() >= 0.8 * len(others))


def _key(value: str) -> str:
    """What spellings of one word share. In short codes and formulas such as "Aa" or "AaBb", case matters."""
    word = unicodedata.normalize("NFKC", value).removesuffix(".")
    usual_case = word in (word.lower(), word.upper(), word.title(), word.capitalize())
    letters = sum(map(str.isalpha, word))
    return word.casefold() if usual_case and (letters > 2 or word.lower() == "no") else value


def usual_spellings(values: pl.Series) -> list[str]:
    """The commonest spelling of each category."""
    if values.n_unique() > _MOST_CATEGORIES:
        return []
    groups = defaultdict(list)
    for value, count in values.drop_nulls().alias("value").value_counts().iter_rows():
        groups[_key(value)].append((-count, value))
    return sorted(min(group)[1] for group in groups.values())


def respellings(values: pl.Series, spellings: list[str]) -> dict[str, str]:
    """The values that are other spellings of a known category, each with that category."""
    if not spellings:
        return {}
    usual = {_key(spelling): spelling for spelling in spellings}
    others = sorted(set(values.drop_nulls().unique()) - set(spellings))
    found = {value: usual.get(_key(value)) for value in others}
    return {value: spelling for value, spelling in found.items() if spelling}
