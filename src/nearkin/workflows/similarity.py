"""Fits the distance of `AutoNeighbors` on columns that a workflow has typed."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import polars as pl

from nearkin.io.errors import names_flags, option, shown
from nearkin.predictors.fitting import fit_predictor
from nearkin.predictors.params import Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.similarity.encoder import KILOMETRES
from nearkin.predictors.similarity.measures import are_categories
from nearkin.workflows.sides import Side, as_list


def weights_keyword() -> str:
    """The flag is given once for each column, so its name is singular."""
    return "column_weight" if names_flags() else "column_weights"


def read_weights(given: Any) -> list[tuple[Any, float]]:
    """Each column with its weight, from a dict or from texts such as "price=2"."""
    items: list[tuple[Any, Any]] = list(given.items()) if isinstance(given, Mapping) else []
    for text in [] if isinstance(given, Mapping) else as_list(given):
        name, _, number = str(text).rpartition("=")
        weight = pl.Series([number.strip()]).cast(pl.Float64, strict=False)[0] if name else None
        items.append((name.strip() or text, number if weight is None else weight))
    for name, weight in items:
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            example = option(weights_keyword(), "price=2" if names_flags() else {"price": 2})
            raise ValueError(f"{shown(name)} needs a weight from 0 up, as in {example}, not {shown(weight)}.")
    return items


def named_weights(given: Any, rows: Side, others: Mapping[str, str] | None = None) -> dict[str, float]:
    """The weights by the names of the columns of `rows`. `others` maps other names to those."""
    others = others or {}
    return {
        rows.find(column if rows.lookup(column) else others.get(column, column), weights_keyword()): weight
        for column, weight in read_weights(given)
    }


def varied_texts(frame: pl.DataFrame) -> list[str]:
    """The columns of text that repeats too seldom to be categories."""
    texts = (it.drop_nulls() for it in frame if it.dtype == pl.String)
    return [it.name for it in texts if not are_categories(it.n_unique(), len(it))]


def fit_distance(
    frame: pl.DataFrame, texts: Iterable[str], weights: dict[str, float], device: str = "cpu"
) -> Predictor:
    """`texts` are compared by their spelling. Other text is declared as categories, so it stays unparsed."""
    if unused := [name for name in weights if name not in frame.columns]:
        raise ValueError(f"{option(weights_keyword())} names {shown(unused[0])}, which is not compared.")
    free_texts = list(dict.fromkeys(texts))
    X = frame.cast(
        {it.name: pl.Categorical for it in frame if it.dtype == pl.String and it.name not in free_texts}
    )
    params = Params(n_neighbors=5, column_weights=weights, free_text=free_texts, device=device)
    return fit_predictor("AutoNeighbors", params, TrainingData(X))


def unit_of(predictor: Predictor) -> str | None:
    """That of the distances which `neighbors` and `join` give."""
    return KILOMETRES if predictor.params.metric == "haversine" else getattr(predictor.encoder, "unit", None)
