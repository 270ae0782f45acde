"""The result of `join`: the joined table, and a summary of how well the rows matched."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.formats.frames import is_pandas
from nearkin.predictors.similarity.measures import find_places
from nearkin.workflows.presenting import Displayed, number
from nearkin.workflows.side_output import free_names, pandas_columns, polars_columns
from nearkin.workflows.sides import Side

_QUANTILES = {"least": 0, "median": 0.5, "90%": 0.9, "most": 1}


@dataclass(frozen=True, repr=False)
class JoinSummary(Displayed):
    """What `join` did. It prints as text, and displays as HTML in a notebook.

    Attributes
    ----------
    rows, matched : int
        The left rows, and those that got a partner.
    distinct : int
        The right rows that were used.
    on : list of str
        The columns that were compared.
    unit : str or None
        That of the distances, as `AutoNeighbors.unit_`.
    distances : dict
        The "least", "median", "90%" and "most" of the matches' distances. Empty without a match.
    balance : dict
        For each compared column of numbers, the standardised mean difference "before" (all left rows against
        all right rows) and "after" (the pairs). Both are in the whole tables' pooled standard deviation.
    is_optimal : bool
        False if `unique` chose among each row's nearest candidates only.

    Examples
    --------
    >>> left, right = [{"age": 30}, {"age": 40}], [{"age": 31}, {"age": 39}, {"age": 80}]
    >>> _, summary = nearkin.join(left, right, return_summary=True)
    >>> summary.matched, summary.distances["most"], summary.balance["age"]["after"]
    (2, 1.0, 0.0)
    """

    rows: int
    matched: int
    distinct: int
    on: list[str]
    unit: str | None
    distances: dict[str, float]
    balance: dict[str, dict[str, float]]
    is_optimal: bool

    def _display(self) -> tuple[str, dict[str, str], list[str]]:
        title = f"Matched {self.matched:,} of {self.rows:,} rows, to {self.distinct:,} distinct right rows."
        facts = {"Compared": ", ".join(self.on)}
        if self.distances:
            spread = ", ".join(f"{name} {number(float(f'{it:.3g}'))}" for name, it in self.distances.items())
            facts[f"Distance ({self.unit})" if self.unit else "Distance"] = spread
        for name, it in self.balance.items():
            facts[f"Balance of {name}"] = f"{it['before']:+.2f} before, {it['after']:+.2f} after"
        notes = ["Balance is the standardised mean difference, left minus right."] * bool(self.balance)
        if not self.is_optimal:
            notes.append("The tables are large, so each row chose among its nearest candidates.")
        return title, facts, notes


@dataclass(frozen=True)
class Matching:
    """The two tables, and which right row each left row got."""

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
            own: _balance(left.values(own), right.values(other), self.partners)
            for own, other in self.pairs
            if left.kind(own) == right.kind(other) == "numbers" and other not in in_places
        }
        return JoinSummary(
            rows=len(left),
            matched=int(is_matched.sum()),
            distinct=int(np.count_nonzero(np.bincount(self.partners[is_matched]))),
            on=[own if own == other else f"{own}={other}" for own, other in self.pairs],
            unit=self.unit,
            distances=_quantiles(self.distances[is_matched]),
            balance={name: it for name, it in balance.items() if it},
            is_optimal=self.is_optimal,
        )


def _quantiles(distances: np.ndarray) -> dict[str, float]:
    if not len(distances):
        return {}
    return dict(zip(_QUANTILES, np.quantile(distances, list(_QUANTILES.values())).tolist(), strict=True))


def _balance(left: pl.Series, right: pl.Series, partners: np.ndarray) -> dict[str, float] | None:
    """None where a column has no spread, or no values among the matches."""
    own, other = (it.cast(pl.Float64).to_numpy() for it in (left, right))
    groups = [it[np.isfinite(it)] for it in (own, other, own[partners >= 0], other[partners[partners >= 0]])]
    if not all(map(len, groups)):
        return None
    if not (deviation := np.sqrt(np.mean([it.var(ddof=len(it) > 1) for it in groups[:2]]))):
        return None
    means = [it.mean() for it in groups]
    return {
        "before": float((means[0] - means[1]) / deviation),
        "after": float((means[2] - means[3]) / deviation),
    }
