"""The rules of `neighbors` and `join`, which name columns: which rows may be paired."""

import operator
import re
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.errors import DataError, option, option_given, shown
from nearkin.io.formats.frames import frame_table
from nearkin.predictors.rules import read_rules
from nearkin.predictors.similarity.encoder import KILOMETRES
from nearkin.search import Eligibility
from nearkin.search.eligibility import BEFORE, DIFFERENT, SAME
from nearkin.workflows.notices import notify
from nearkin.workflows.sides import Side, comparable, folded, pair_columns

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(rf"\s*(.+?)\s*({'|'.join(_COMPARISONS)})\s*(['\"]?)(.*?)\3\s*")
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400}
_METRES = {"m": 1, "km": 1000, "mi": 1609.344}
_QUANTITY = re.compile(rf"(\d+\.?\d*)\s*({'|'.join(_SECONDS | _METRES)})")


@dataclass(frozen=True, kw_only=True)
class Rules:
    """`nearkin.neighbors` documents them."""

    where: Any = None
    same: Any = None
    different: Any = None
    before: Any = None
    max_distance: Any = None

    @property
    def name_columns(self) -> bool:
        return any(it is not None for it in (self.where, self.same, self.different, self.before))

    def key_columns(self, queries: Side, rows: Side) -> list[tuple[str, str]]:
        """The columns of `same` and `different`, which a rule leaves nothing to measure in."""
        return [
            it for key in ("same", "different") for it in pair_columns(getattr(self, key), queries, rows, key)
        ]

    def eligibility(self, queries: Side, rows: Side) -> Eligibility | None:
        keys: dict[str, Any] = dict.fromkeys(("same", "different", "before"))
        for keyword in keys:
            pairs = pair_columns(getattr(self, keyword), queries, rows, keyword)
            if len(pairs) > 1 and keyword != "same":
                raise ValueError(f"{option(keyword)} takes one column, not {len(pairs)}.")
            if pairs:
                keys[keyword] = (_order if keyword == "before" else _groups)(queries, rows, pairs)
        where = None if self.where is None else _mask(self.where, rows)
        return read_rules(len(rows), len(queries), where, **keys)

    def limit(self, unit: str | None) -> float:
        """`max_distance` as a number, where distances are in this `unit`."""
        given = np.inf if self.max_distance is None else self.max_distance
        if isinstance(given, str) and (found := _QUANTITY.fullmatch(given.strip())):
            if found[2] in _SECONDS:
                given = timedelta(seconds=float(found[1]) * _SECONDS[found[2]])
            elif unit == KILOMETRES:
                given = float(found[1]) * _METRES[found[2]] / _METRES[KILOMETRES]
            else:
                raise ValueError(
                    f"{option('max_distance')} is a length only where {option('on')} names just a latitude "
                    "and a longitude. Give a number, or a duration such as 5min."
                )
        if isinstance(given, timedelta):
            if unit not in ("days", "seconds"):
                raise ValueError(
                    f"{option('max_distance')} is a duration only where {option('on')} names one column of "
                    "dates. Give a number."
                )
            given = given / timedelta(**{unit: 1})
        number = pl.Series([given]).cast(pl.Float64, strict=False)[0] if isinstance(given, str) else given
        if not (isinstance(number, Real) and float(number) >= 0):
            raise ValueError(
                f"{option('max_distance')} is a number from 0 up, a duration such as 90s, 5min, 2h or 3d, "
                f"or a length such as 500m, 5km or 3mi, not {shown(self.max_distance)}."
            )
        return float(number)

    def warn_of_no_pairs(self, eligibility: Eligibility | None) -> None:
        """Name the rule that left no query a row."""
        named = [name for name, value in vars(self).items() if value is not None]
        if eligibility is not None:
            rows, queries = eligibility.rows.T, eligibility.queries.T
            unmet = {
                "same": not np.isin(queries[SAME], rows[SAME]).any(),
                "different": len(np.union1d(queries[DIFFERENT], rows[DIFFERENT])) == 1,
                "before": rows[BEFORE].min() >= queries[BEFORE].max(),
            }
            named = [name for name in named if unmet.get(name)] or named
        rules = [option(it) if it == "where" else option_given(it, getattr(self, it)) for it in named]
        if rules:
            notify(f"No pair of rows meets {' and '.join(rules)}. Check or loosen it.", UserWarning)
        else:
            notify("No pair of rows has values to compare.", UserWarning)


def _groups(queries: Side, rows: Side, pairs: list[tuple[str, str]]) -> tuple[pl.Series, pl.Series]:
    """Number the combinations of some columns, for the rows and the queries. One with a gap is null."""
    keys = pl.DataFrame({str(at): _keys(queries, rows, pair) for at, pair in enumerate(pairs)})
    is_whole = pl.all_horizontal(pl.all().is_not_null())
    numbers = keys.select(pl.when(is_whole).then(pl.struct(pl.all()).rank("dense"))).to_series()
    return numbers[: len(rows)], numbers[len(rows) :]


def _keys(queries: Side, rows: Side, pair: tuple[str, str]) -> pl.Series:
    """The rows' keys, and then the queries'. Codes such as 007 are compared as text."""
    sides = (rows, pair[1]), (queries, pair[0])
    kinds = {side.lossless(name).dtype for side, name in sides}
    if pl.String not in kinds:
        values = [_naive(it).to_frame("key") for it in reversed(comparable(queries, rows, pair))]
        return pl.concat(values, how="vertical_relaxed").to_series()
    return folded(pl.concat([side.text(name) for side, name in sides]))


def _naive(values: pl.Series) -> pl.Series:
    """Dates of all types as one, in UTC."""
    return values.dt.epoch("us").cast(pl.Datetime("us")) if values.dtype.is_temporal() else values


def _order(queries: Side, rows: Side, pairs: list[tuple[str, str]]) -> tuple[pl.Series, pl.Series]:
    own, other = comparable(queries, rows, pairs[0])
    if rows.kind(other.name) not in ("numbers", "dates"):
        raise DataError(
            f"{option('before')} and {option('time')} need dates or numbers, but {shown(other.name)} holds "
            f"{rows.kind(other.name)} in {rows.name}."
        )
    return other, own


def _mask(where: Any, rows: Side) -> Any:
    """Conditions are text, Polars expressions or masks. A row must meet them all."""
    is_several = isinstance(where, list | tuple) and all(isinstance(it, str | pl.Expr) for it in where)
    mask = np.ones(len(rows), bool)
    for condition in where if is_several else [where]:
        if isinstance(condition, str):
            condition = _meeting(condition, rows)
        elif isinstance(condition, pl.Expr):
            columns = {it: rows.lossless(rows.find(it, "where")) for it in condition.meta.root_names()}
            condition = pl.DataFrame(columns).select(condition).to_series()
        elif len(condition) != len(rows):
            raise ValueError(f"{option('where')} has {len(condition)} values, for {len(rows)} rows.")
        rules = read_rules(len(rows), 1, condition, None, None, None)
        assert rules is not None
        mask &= ~rules.excluded()
    if not mask.any():
        given = " and ".join(map(shown, where if is_several else [where] * isinstance(where, str)))
        raise ValueError(f"no row of {rows.name} meets {option('where')} {given}".rstrip() + ". Loosen it.")
    return mask


def _meeting(condition: str, rows: Side) -> pl.Series:
    if not (found := _CONDITION.fullmatch(condition)):
        raise ValueError(
            f"{option_given('where', condition)} is no condition. Give a column, one of "
            f"{' '.join(_COMPARISONS)}, and a value, as in 'price<300' or 'type=flat'."
        )
    name, compare, text = rows.find(found[1], "where"), _COMPARISONS[found[2]], found[4]
    if re.search(rf"(\band|\bor|[&|,;])[\s(]*({'|'.join(map(re.escape, rows.names))})\s*!?[<>=]", text, re.I):
        raise ValueError(
            f"{option_given('where', condition)} holds several conditions. Give them one by one: a row must "
            "meet them all."
        )
    value = Side(
        "the condition", frame_table(pl.DataFrame({name: [text]})), replace(rows.options, missing=())
    )
    if rows.kind(name) in ("numbers", "dates"):
        if (own := rows.parsed_like(name, text)) is None:
            own = comparable(value, rows, (name, name))[0]
            if value.unit(name) and not rows.unit(name):  # 300k would count as 300
                raise ValueError(
                    f"{option_given('where', condition)} has the unit {shown(value.unit(name))}, but "
                    f"{shown(name)} has none. Give a plain number."
                )
        return compare(_naive(rows.values(name)), _naive(own))
    if rows.kind(name) != "text" or compare not in (operator.eq, operator.ne):
        raise ValueError(
            f"{option_given('where', condition)} needs numbers or dates, but {shown(name)} holds "
            f"{rows.kind(name)}. Use = or !=."
        )
    return compare(folded(rows.text(name)), folded(pl.Series([text])).fill_null(""))
