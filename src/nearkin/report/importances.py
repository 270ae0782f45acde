"""Draws the feature importances, as bars or as a heat map of pixels."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.report.pictures import heat_map
from nearkin.report.text import number, percent
from nearkin.workflows.evaluating.importances import Method, feature_importances
from nearkin.workflows.evaluating.outcomes import Outcomes


class Bar(NamedTuple):
    column: str
    length: float  # from 0 to 1
    value: str


class Importances(NamedTuple):
    method: Method
    bars: list[Bar]  # the longest first
    picture: str = ""


def weigh_columns(outcomes: Outcomes) -> Importances:
    method, amounts = feature_importances(outcomes)
    if method == "pixels":
        return Importances(method, [], heat_map(amounts))
    write: Callable[[float], str] = percent
    if method == "shuffled":
        write = (
            (lambda rise: f"{100 * rise:.1f} points") if outcomes.classifying else partial(number, digits=3)
        )
    return Importances(method, _bars(outcomes.folds[0].train.schema.feature_names, amounts, write))


def _bars(columns: list[str], amounts: np.ndarray, write: Callable[[float], str]) -> list[Bar]:
    order, longest = np.argsort(-amounts, kind="stable"), amounts.max() or 1
    return [Bar(columns[at], float(amounts[at] / longest), write(amounts[at])) for at in order]
