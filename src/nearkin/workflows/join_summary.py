"""The account of a join: how many rows matched, how closely, and how alike the two sides are."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.workflows.presenting import as_html, as_text, number

_QUANTILES = {"least": 0, "median": 0.5, "90%": 0.9, "most": 1}


@dataclass(frozen=True, repr=False)
class JoinSummary:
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

    def _parts(self) -> tuple[str, dict[str, str], list[str]]:
        title = f"Matched {self.matched:,} of {self.rows:,} rows, to {self.distinct:,} distinct right rows."
        facts = {"Compared": ", ".join(self.on)}
        if self.distances:
            spread = ", ".join(f"{name} {number(float(f'{it:.3g}'))}" for name, it in self.distances.items())
            facts[f"Distance ({self.unit})" if self.unit else "Distance"] = spread
        for name, it in self.balance.items():
            facts[f"Balance of {name}"] = f"{it['before']:+.2f} before, {it['after']:+.2f} after"
        notes = ["Balance is the standardised mean difference, left minus right."] * bool(self.balance)
        notes += ["The tables are large, so each row chose among its nearest candidates."] * (
            not self.is_optimal
        )
        return title, facts, notes

    def __repr__(self) -> str:
        return as_text(*self._parts())

    def _repr_html_(self) -> str:
        return as_html(*self._parts())


def spread_of(distances: np.ndarray) -> dict[str, float]:
    if not len(distances):
        return {}
    return dict(zip(_QUANTILES, np.quantile(distances, list(_QUANTILES.values())).tolist(), strict=True))


def balance_of(left: pl.Series, right: pl.Series, partners: np.ndarray) -> dict[str, float] | None:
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
