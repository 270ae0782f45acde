"""`join`: gives each row of one table its nearest row of another."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from nearkin.io.errors import DataError, listed, option, shown
from nearkin.io.formats.frames import is_pandas
from nearkin.io.options import ReadOptions
from nearkin.io.roles import saved_index
from nearkin.io.totals import without_totals
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.rules import drop_beyond
from nearkin.predictors.similarity.measures import find_places
from nearkin.search import Eligibility, Neighbors
from nearkin.tables.diagnostics.ids import identifier_reason, is_named_as_id
from nearkin.workflows import loading
from nearkin.workflows.join_summary import JoinSummary, balance_of, spread_of
from nearkin.workflows.keywords import JoinKeywords
from nearkin.workflows.notices import notify, progress
from nearkin.workflows.options import Layout, check_switches, given, grouped
from nearkin.workflows.search_rules import Rules
from nearkin.workflows.side_output import free_names, pandas_columns, polars_columns
from nearkin.workflows.sides import Side, comparable, find_in_either, folded, pair_columns
from nearkin.workflows.similarity import fit_distance, named_weights, unit_of, varied_texts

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


def join(
    left: Any, right: Any, on: Any = None, *, return_summary: bool = False, **options: Unpack[JoinKeywords]
) -> Any:
    """Give each row of one table the columns of its nearest row in another, as `nearkin join` does.

    Parameters
    ----------
    left, right : path, pandas or Polars frame, Dataset or list of dicts
    on : column, list of columns or dict, optional
        The columns to compare. "name=title" or {"name": "title"} pairs a left column with a right one. By
        default they are all that both tables have, except ids.
    return_summary : bool, default=False
    **options
        The command's options, with `_` for `-`:

        - `unique`: use each right row at most once, for as many matches as possible at the least total
          distance;
        - columns: `column_weights`, `ignore`, `text`, `free_text`;
        - rules, as for `nearkin.neighbors`: `where`, `same`, `different`, `before`, `max_distance`;
        - how the files are written, as for `nearkin.read`.

    Returns
    -------
    joined : pandas frame with the index of `left` if that is one, or else Polars frame
        Each left row once, in order, with its partner's columns and `distance`. They are blank where no row
        qualifies. A right column whose name is taken gets "_right" added.
    summary : JoinSummary, if `return_summary`

    Examples
    --------
    >>> import polars as pl
    >>> orders = pl.DataFrame({"name": ["Jon Smith", "Ana Gomez"]})
    >>> people = pl.DataFrame({"customer": ["Ana Gómez", "Li Wei", "John Smith"], "id": [1, 2, 3]})
    >>> nearkin.join(orders, people, on="name=customer")["id"].to_list()
    [3, 1]
    """
    check_switches(return_summary=return_summary)
    matching = match_rows(left, right, on=on, **options)
    joined = matching.to_pandas() if is_pandas(left) else matching.to_polars(typed=True)
    return (joined, matching.summary()) if return_summary else joined


@dataclass(frozen=True)
class Matching:
    left: Side
    right: Side
    pairs: list[tuple[str, str]]  # the compared columns
    partners: np.ndarray  # the right row of each left row, or -1
    distances: np.ndarray  # NaN without a partner
    unit: str | None
    is_optimal: bool

    def to_polars(self, typed: bool) -> pl.DataFrame:
        """Without `typed`, the cells of a text file stay as they were written."""
        own, other = (pl.DataFrame(polars_columns(it, it.names, typed)) for it in (self.left, self.right))
        own.columns, other.columns = self._names(own.columns, other.columns)
        other = other.select(pl.all().gather(pl.Series(self.partners).replace(-1, None)))
        return own.hstack(other).with_columns(distance=pl.Series(self.distances, nan_to_null=True))

    def to_pandas(self) -> Any:
        import pandas as pd

        left, right = self.left.frame, self.right
        labels = (
            [*right.frame.columns, *right.names[right.frame.shape[1] :]] if is_pandas(right.frame) else None
        )
        own, other = self._names(list(left.columns), labels or right.names)
        arrays = [*pandas_columns(right, right.names, self.partners), self.distances]
        added = pd.DataFrame(dict(enumerate(arrays)), copy=False)
        joined = pd.concat([left.reset_index(drop=True), added], axis=1)
        return joined.set_axis([*own, *other, "distance"], axis=1).set_axis(left.index)

    @staticmethod
    def _names(own: list[Any], other: list[Any]) -> tuple[list[Any], list[Any]]:
        own = free_names(own, ["distance"], "_left")
        return own, free_names(other, [*own, "distance"], "_right")

    def summary(self) -> JoinSummary:
        left, right, is_matched = self.left, self.right, self.partners >= 0
        in_places = {name for place in find_places([pair[1] for pair in self.pairs]) for name in place}
        balance = {
            own: balance_of(left.values(own), right.values(other), self.partners)
            for own, other in self.pairs
            if left.kind(own) == right.kind(other) == "numbers" and other not in in_places
        }
        return JoinSummary(
            rows=len(left),
            matched=int(is_matched.sum()),
            distinct=int(np.count_nonzero(np.bincount(self.partners[is_matched]))),
            on=[own if own == other else f"{own}={other}" for own, other in self.pairs],
            unit=self.unit,
            distances=spread_of(self.distances[is_matched]),
            balance={name: it for name, it in balance.items() if it},
            is_optimal=self.is_optimal,
        )


def match_rows(left: Any, right: Any, **options: Any) -> Matching:
    """Find each left row's partner. `options` are those of `join`."""
    comparing, rules, layout = grouped(options, Comparing, Rules, Layout)
    check_switches(unique=comparing.unique)
    if layout.skip_bad_rows or layout.labels:
        raise ValueError(
            f"join keeps every row of two tables. Drop {option('skip_bad_rows')} and {option('labels')}. "
            f"Correct a bad cell, or name it as a missing value with {option('missing')}."
        )
    reading = ReadOptions(**given(layout))
    own, other = Side.read(left, "the left frame", reading), Side.read(right, "the right frame", reading)
    if other.frame is None:  # a file's row of totals is nobody's partner
        other = replace(other, table=without_totals(other.table))
    for side in (own, other):
        loading.tell_notes(side.name, side.table.notes)
    own, other = _with_text_columns(own, other, comparing)
    pairs = pair_columns(comparing.on, own, other, "on") or _shared_columns(own, other, comparing, rules)
    pairs = _with_values(own, other, pairs)
    eligibility = rules.eligibility(own, other)
    predictor, queries = _fit(own, other, pairs, comparing)
    rows, limit = predictor.read(queries), rules.limit(unit_of(predictor))

    def search(some: Any, k: int, allowed: Eligibility | None) -> Neighbors:
        found = predictor.nearest(rows.take(some), k, allowed)
        drop_beyond(found, limit)
        return found

    with progress("Joining", len(own)):
        if comparing.unique:
            from nearkin.learning.assignment import assign

            found, is_optimal = assign(search, eligibility or Eligibility.unrestricted(len(other), len(own)))
        else:
            found, is_optimal = search(slice(None), 1, eligibility), True
    if (partners := found.rows[:, 0]).max() < 0:
        rules.warn_of_no_pairs(eligibility)
    distances = np.where(partners < 0, np.nan, found.distances[:, 0])
    return Matching(own, other, pairs, partners, distances, unit_of(predictor), is_optimal)


def _with_text_columns(left: Side, right: Side, comparing: Comparing) -> tuple[Side, Side]:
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


def _shared_columns(left: Side, right: Side, comparing: Comparing, rules: Rules) -> list[tuple[str, str]]:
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
    is_spelt = values.dtype == pl.String and not is_named_as_id(name)
    return None if is_spelt else identifier_reason(values, first=name == side.names[0])


def _with_values(left: Side, right: Side, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Leave out the pairs of columns of which one is empty."""
    kept = [it for it in pairs if left.values(it[0]).count() and right.values(it[1]).count()]
    empty = listed(own for own, other in pairs if (own, other) not in kept)
    if not kept:
        raise DataError(f"{empty} has no values to compare in one of the tables.")
    if len(kept) < len(pairs):
        notify(f"{empty} is not compared: it has no values in one of the tables.", UserWarning)
    return kept


def _fit(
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
