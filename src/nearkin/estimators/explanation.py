"""The result of `explain`: plain data that prints as a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.runtime.text import printable

_SHOWN_QUERIES, _SHOWN_ROWS, _SHOWN_COLUMNS, _NAMED_COLUMNS = 10, 15, 6, 2


@dataclass(repr=False, eq=False)
class Explanation:
    """The training rows behind one prediction, nearest first."""

    prediction: Any
    columns: list[str]  # for sparse data, only those that the query or a neighbour uses
    query: np.ndarray  # (columns,), in its original values
    rows: np.ndarray  # (neighbours,): positions in the training data
    distances: np.ndarray
    shares: np.ndarray  # of the vote
    targets: np.ndarray
    values: np.ndarray  # (neighbours, columns), in their original values
    terms: np.ndarray  # (neighbours, columns): what each column adds to the distance, before any final root
    usual_terms: np.ndarray  # (columns,): the same, on average over training rows

    @property
    def unlisted_share(self) -> float:
        """The share of rows that tie with the last one, where they are too many to list."""
        return max(0.0, round(1 - float(self.shares.sum()), 9)) if len(self.rows) else 0.0

    def far_in(self, neighbour: int) -> list[str]:
        """Name the columns that add most to a neighbour's distance."""
        return self._largest(self.terms[neighbour])

    def near_in(self, neighbour: int) -> list[str]:
        """Name the other columns in which a neighbour is nearer than usual by the most."""
        gains = self.usual_terms - self.terms[neighbour]
        far = np.isin(self.columns, self.far_in(neighbour))
        return self._largest(np.where(far, 0, gains))

    def _largest(self, amounts: np.ndarray) -> list[str]:
        order = np.argsort(-amounts, kind="stable")[:_NAMED_COLUMNS]
        least = max(0.0, 0.2 * amounts.max(initial=0))
        return [self.columns[column] for column in order if amounts[column] > least]

    def to_dict(self) -> dict[str, Any]:
        """The same in Python's own types."""
        neighbors = [
            {
                "row": int(row),
                "distance": float(self.distances[place]),
                "share": float(self.shares[place]),
                "target": _plain(self.targets[place]),
                "values": dict(zip(self.columns, map(_plain, self.values[place]), strict=True)),
                "near_in": self.near_in(place),
                "far_in": self.far_in(place),
            }
            for place, row in enumerate(self.rows)
        ]
        return {
            "prediction": _plain(self.prediction),
            "query": dict(zip(self.columns, map(_plain, self.query), strict=True)),
            "neighbors": neighbors,
            "unlisted_share": self.unlisted_share,
        }

    def __repr__(self) -> str:
        title = f"Prediction: {printable(_text(self.prediction))}"
        if not len(self.rows):
            return f"{title} (no training row is near enough to vote)"
        gains = self.usual_terms - self.shares @ self.terms / self.shares.sum()
        shown = np.sort(np.argsort(-gains, kind="stable")[:_SHOWN_COLUMNS])
        table = [
            ["row", "distance", "share", "target", *(self.columns[c] for c in shown), "near in", "far in"],
            ["query", "", "", "", *map(_text, self.query[shown]), "", ""],
        ]
        for place, row in enumerate(self.rows[:_SHOWN_ROWS]):
            vote = [
                str(row),
                f"{self.distances[place]:.4g}",
                f"{self.shares[place]:.1%}",
                _text(self.targets[place]),
            ]
            reasons = [", ".join(self.near_in(place)), ", ".join(self.far_in(place))]
            table.append([*vote, *map(_text, self.values[place, shown]), *reasons])
        if not self.columns:
            table = [line[:4] for line in table if line[0] != "query"]
        table = [list(map(printable, line)) for line in table]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [title, *("  ".join(map(str.ljust, line, widths)).rstrip() for line in table)]
        if rest := self.shares[_SHOWN_ROWS:].sum() + self.unlisted_share:
            lines.append(f"More rows, none nearer, have {rest:.1%} of the vote.")
        return "\n".join(lines)


class Explanations(list[Explanation]):
    """An `Explanation` for each query."""

    def __repr__(self) -> str:
        more = [f"... and {len(self) - _SHOWN_QUERIES} more"] if len(self) > _SHOWN_QUERIES else []
        return "\n\n".join([*map(repr, self[:_SHOWN_QUERIES]), *more])


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _text(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    return str(value)
