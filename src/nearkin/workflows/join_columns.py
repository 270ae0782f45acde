"""Chooses the columns that `join` compares, and fits the distance on them."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from nearkin.io.errors import DataError, listed, option, shown
from nearkin.io.roles import saved_index
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.similarity.measures import find_places
from nearkin.tables.diagnostics.ids import identifier_reason, is_named_as_id
from nearkin.workflows.notices import notify
from nearkin.workflows.search_rules import Rules
from nearkin.workflows.sides import Side, comparable, find_in_either, folded, pair_columns
from nearkin.workflows.similarity import fit_distance, named_weights, varied_texts

# Agreeing in a name is far stronger evidence that two rows are one thing than agreeing in a number.
_WEIGHT_BESIDE_TEXT = 0.03
_FEW_UNKNOWN_LEVELS = 2


@dataclass(frozen=True, kw_only=True)
class Comparing:
    """Which columns are compared, and how. `join` documents them."""

    on: Any = None
    column_weights: Any = None
    ignore: Any = None
    text: Any = None
    free_text: Any = None
    unique: bool = False


def with_text_columns(left: Side, right: Side, comparing: Comparing) -> tuple[Side, Side]:
    """A column that is named as text is that in both tables, whatever each calls it."""
    named = {
        name
        for keyword in ("text", "free_text")
        for names in find_in_either(getattr(comparing, keyword), (left, right), keyword)
        for name in names
    }
    named.update(*(it for it in pair_columns(comparing.on, left, right, "on") if named.intersection(it)))
    own, other = (replace(it, options=replace(it.options, text=sorted(named))) for it in (left, right))
    return own, other


def shared_columns(left: Side, right: Side, comparing: Comparing, rules: Rules) -> list[tuple[str, str]]:
    """The columns that both tables have, and their places, without ids and the keys of rules."""
    pairs = [(name, other) for name in left.names if not name.isdecimal() and (other := right.lookup(name))]
    pairs += [(name, name) for name in left.names if name.isdecimal() and name in right.names]
    places = find_places(left.names), find_places(right.names)
    if len(places[0]) == len(places[1]) == 1:
        pairs += [it for it in zip(places[0][0], places[1][0], strict=True) if it not in pairs]
    ignored, keys = find_in_either(comparing.ignore, (left, right), "ignore"), rules.key_columns(left, right)
    kept = []
    for own, other in pairs:
        if own in ignored[0] or other in ignored[1] or (own, other) in keys:
            continue
        if reason := _id_reason(left, own) or _id_reason(right, other):
            notify(f"{shown(own)} is not compared: {reason}. {option('on')} can name it.")
        else:
            kept.append((own, other))
    if not kept:
        raise DataError(
            f"the tables share no column to compare: {left.name} has {listed(left.names)}, and "
            f"{right.name} has {listed(right.names)}. Pair their columns with {option('on', 'name=title')}."
        )
    return kept


def _id_reason(side: Side, name: str) -> str | None:
    if name in saved_index(side.table):
        return "it is an index"
    values = side.lossless(name)
    is_free_text = values.dtype == pl.String and not is_named_as_id(name)
    return None if is_free_text else identifier_reason(values, first=name == side.names[0])


def without_empty_columns(left: Side, right: Side, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Leave out the pairs of columns of which one is empty."""
    kept = [it for it in pairs if left.values(it[0]).count() and right.values(it[1]).count()]
    empty = listed(own for own, other in pairs if (own, other) not in kept)
    if not kept:
        raise DataError(f"{empty} has no values to compare in one of the tables.")
    if len(kept) < len(pairs):
        notify(f"{empty} is not compared: it has no values in one of the tables.", UserWarning)
    return kept


def fit_join_distance(
    left: Side, right: Side, pairs: list[tuple[str, str]], comparing: Comparing
) -> tuple[Predictor, pl.DataFrame]:
    """Fit the distance on the right rows, and give the left rows as its queries."""
    if len({other for _, other in pairs}) < len(pairs):
        raise ValueError(f"{option('on')} names a column of {right.name} twice.")
    compared = [[_folded(it) for it in comparable(left, right, pair)] for pair in pairs]
    queries = pl.DataFrame([own.alias(other.name) for own, other in compared])
    rows = pl.DataFrame([other for _, other in compared])
    texts = varied_texts(rows) + [
        other.name
        for own, other in compared
        if other.dtype == pl.String and (len(compared) == 1 or _is_misspelt(own, other))
    ]
    free_texts = find_in_either(comparing.free_text, (left, right), "free_text")
    texts += [other for own, other in pairs if own in free_texts[0] or other in free_texts[1]]
    weights = named_weights(comparing.column_weights, right, dict(pairs))
    if any(weights.get(name, 1) for name in texts):
        weighted_places = [place for place in find_places(rows.columns) if weights.keys() & place]
        beside = set(rows.columns).difference(texts, *weighted_places)
        weights = dict.fromkeys(beside, _WEIGHT_BESIDE_TEXT) | weights
    names = _place_names(dict(pairs))
    weights = {names.get(name, name): weight for name, weight in weights.items()}
    return fit_distance(rows.rename(names), texts, weights), queries.rename(names)


def _folded(values: pl.Series) -> pl.Series:
    return folded(values) if values.dtype == pl.String else values


def _place_names(pairs: dict[str, str]) -> dict[str, str]:
    """The left table's names for the right columns that only it calls a latitude and a longitude."""
    names: dict[str, str] = {}
    for place in find_places(list(pairs)):
        others = [pairs[name] for name in place]
        if not find_places(others) and set(place).isdisjoint(pairs.values()):
            names.update(zip(others, place, strict=True))
    return names


def _is_misspelt(own: pl.Series, categories: pl.Series) -> bool:
    """Whether so many of the left values are none of the right's categories that spelling must decide."""
    levels = own.drop_nulls().unique()
    unknown = (~levels.is_in(categories.unique().implode())).sum()
    return unknown > min(_FEW_UNKNOWN_LEVELS, len(levels) - 1) and unknown > len(levels) / 5
