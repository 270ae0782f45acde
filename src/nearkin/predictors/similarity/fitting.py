"""Chooses how each column of a raw table is measured."""

import math
from collections.abc import Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from nearkin.metrics import resolve_metric
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.similarity.encoder import KILOMETRES, Measure, SimilarityEncoder
from nearkin.predictors.similarity.measures import (
    Categories,
    Numbers,
    Vectors,
    are_categories,
    as_numbers,
    find_places,
)
from nearkin.predictors.similarity.texts import Texts
from nearkin.predictors.targets import read_targets
from nearkin.predictors.validation import Columns
from nearkin.runtime.threads import thread_count
from nearkin.runtime.warn import warn
from nearkin.search import build_index
from nearkin.tables.columns import DATE, NUMBER, TEXT, VECTOR, Table, kind_of
from nearkin.tables.diagnostics.ids import identifier_reason, is_named_as_id
from nearkin.tables.diagnostics.warnings import IgnoredColumnWarning
from nearkin.tables.frames import has_names
from nearkin.tables.reading import read_declared
from nearkin.tables.vectors import find_embeddings

_DAY_SECONDS = 86_400


def fit_similarity(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    given = [params.free_text] if isinstance(params.free_text, str | int) else list(params.free_text or ())
    table, declared = read_declared(data.X, given)
    texts = {_position(table, it, "free_text") for it in given}
    chosen = _read_weights(table, params.column_weights or {})
    ignored = _identifiers(table, {*texts, *chosen}) if params.drop_ids and has_names(data.X) else {}
    weights = np.array([chosen.get(at, float(name not in ignored)) for at, name in enumerate(table.names)])
    places = _places(table)
    for place in places:  # a weight for either half is the place's
        weights[place] = np.mean([chosen[at] for at in place if at in chosen] or [1.0])
    if not (used := np.flatnonzero(weights).tolist()):
        raise ValueError(
            f"No column is left to compare: each of {', '.join(map(repr, table.names[:20]))} is an id, or "
            "has the weight 0. Give one a weight above 0."
        )
    for name, reason in ignored.items():
        warn(
            f"Column {name!r} is ignored: {reason}. A weight in column_weights uses it.", IgnoredColumnWarning
        )
    table = table.emptied(list(ignored))
    texts |= {at for at in used if table.names[at] not in declared and _is_varied_text(table.columns[at])}
    measures, unit = _in_own_unit(table, _measures(table, used, places, texts, weights))
    columns = Columns.of_table(kind.name, table.names, has_names(data.X))
    encoder = SimilarityEncoder(columns, table, measures, weights, ignored, unit)
    threads, metric = thread_count(params.n_jobs), resolve_metric(encoder.metric, None)
    index = build_index(encoder.encode(table, threads), metric, threads, params.device, copy=False)
    return Predictor(kind, params, encoder, index, read_targets(kind, params, data, table.shape[0]))


def _position(table: Table, column: Any, keyword: str) -> int:
    if column in table.names:
        return table.names.index(column)
    if type(column) is int and 0 <= column < len(table.names):
        return column
    hint = "".join(f" Did you mean {it!r}?" for it in get_close_matches(str(column), table.names, 1))
    raise ValueError(
        f"{keyword} names {column!r}, but X has the columns {', '.join(map(repr, table.names[:20]))}.{hint}"
    )


def _read_weights(table: Table, weights: Mapping[Any, Any]) -> dict[int, float]:
    for column, weight in weights.items():
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise ValueError(f"The weight of {column!r} must be a number from 0 up, not {weight!r}.")
    return {_position(table, column, "column_weights"): float(it) for column, it in weights.items()}


def _identifiers(table: Table, wanted: set[int]) -> dict[str, str]:
    """Text that seldom repeats is compared by its spelling, unless it is named as an id."""
    reasons = {}
    for at, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        if at not in wanted and kind_of(column) == NUMBER:
            reasons[name] = identifier_reason(pl.Series(name, column, nan_to_null=True), first=at == 0)
        elif at not in wanted and kind_of(column) == TEXT and is_named_as_id(name):
            reasons[name] = identifier_reason(pl.Series(name, column.tolist(), pl.String))
    return {name: reason for name, reason in reasons.items() if reason}


def _places(table: Table) -> list[list[int]]:
    numbers = [name for name, it in zip(table.names, table.columns, strict=True) if kind_of(it) == NUMBER]
    return [list(map(table.names.index, pair)) for pair in find_places(numbers)]


def _is_varied_text(column: np.ndarray) -> bool:
    cells = list(filter(None, column.tolist())) if kind_of(column) == TEXT else []
    return not are_categories(len(set(cells)), len(cells))


def _measures(
    table: Table, used: list[int], places: list[list[int]], texts: set[int], weights: np.ndarray
) -> list[Measure]:
    vectors = [[at] for at in used if kind_of(table.columns[at]) == VECTOR]
    vectors += find_embeddings(table.names, table.columns, used)
    measures: list[Measure] = [Vectors.fit(table, it, is_place=True) for it in places if it[0] in used]
    measures += [Vectors.fit(table, it) for it in vectors]
    if free_texts := sorted(texts.intersection(used)):
        measures.append(Texts.fit(table, free_texts, weights[free_texts]))
    rest = sorted(set(used).difference(*(it.columns for it in measures)))
    return measures + [
        (Categories if kind_of(table.columns[at]) == TEXT else Numbers).fit(table, at) for at in rest
    ]


def _in_own_unit(table: Table, measures: list[Measure]) -> tuple[list[Measure], str | None]:
    """One place, date or number needs no common scale, so its distances keep their meaning."""
    only, *others = measures
    if not others and isinstance(only, Vectors) and only.is_place:
        return [only._replace(centre=np.zeros(3), spread=1.0)], KILOMETRES
    if others or not isinstance(only, Numbers):
        return measures, None
    if kind_of(column := table.columns[only.columns[0]]) != DATE:
        return [Numbers(only.columns, 0.0, 1.0)], table.names[only.columns[0]]
    has_times = (as_numbers(column) % _DAY_SECONDS > 0).any()
    seconds, unit = (1.0, "seconds") if has_times else (float(_DAY_SECONDS), "days")
    return [Numbers(only.columns, only.centre, seconds)], unit
