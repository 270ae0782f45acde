"""The result of `explain`: plain data that shows as text, as HTML or as a data frame."""

from collections import Counter
from dataclasses import dataclass
from html import escape
from importlib import import_module
from typing import Any

import numpy as np

from nearkin.runtime.text import printable

_SHOWN_QUERIES, _SHOWN_ROWS, _SHOWN_COLUMNS, _NAMED_COLUMNS = 10, 15, 6, 2
_SHOWN_NUMBERS, _LONGEST_CELL = 3, 100
_NAMED_CLASSES = 3
_FRAME_COLUMNS = (
    "query",
    "prediction",
    "row",
    "position",
    "distance",
    "share",
    "target",
    "near_in",
    "far_in",
)


@dataclass(repr=False, eq=False)
class Explanation:
    """The training rows behind one prediction, nearest first.

    Attributes
    ----------
    prediction : label or float
    columns : list of str
        For sparse data, only those that the query or a neighbour uses.
    query : array of shape (n_columns,)
        The query's values, in their original units.
    query_label : object
        The query's label in the index of its pandas frame, or else its position.
    rows : array of shape (n_neighbors,)
        The neighbours' positions in the training data.
    row_labels : array of shape (n_neighbors,)
        Their labels in the index of the training frame, or else their positions.
    distances, shares, targets : arrays of shape (n_neighbors,)
        Each neighbour's distance, share of the vote and target.
    values : array of shape (n_neighbors, n_columns)
        The neighbours' values, in their original units.
    terms : array of shape (n_neighbors, n_columns)
        What each column adds to each distance, before any final root.
    usual_terms : array of shape (n_columns,)
        The same, on average over training rows.

    Examples
    --------
    >>> import pandas as pd
    >>> flats = pd.DataFrame({"area": [40, 45, 90]}, index=["Elm St", "Oak St", "Bay Rd"])
    >>> model = nearkin.KNeighborsRegressor(2).fit(flats, [200, 220, 500])
    >>> why = model.explain(pd.DataFrame({"area": [41]}))[0]
    >>> why.to_frame()[["row", "distance", "share", "target"]]
          row  distance  share  target
    0  Elm St       1.0    0.5   200.0
    1  Oak St       4.0    0.5   220.0
    """

    prediction: Any
    columns: list[str]
    query: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    shares: np.ndarray
    targets: np.ndarray
    values: np.ndarray
    terms: np.ndarray
    usual_terms: np.ndarray
    row_labels: np.ndarray
    query_label: Any = 0
    library: str = "polars"  # of the frame that `to_frame` gives
    is_classification: bool = False

    @property
    def unlisted_share(self) -> float:
        """The share of rows that tie with the last one, where they are too many to list."""
        return max(0.0, round(1 - float(self.shares.sum()), 9)) if len(self.rows) else 0.0

    def far_in(self, neighbour: int) -> list[str]:
        """Name the columns that add most to the distance of the neighbour at this position in the list."""
        return far_columns(self.columns, self.terms[neighbour])

    def near_in(self, neighbour: int) -> list[str]:
        """Name the other columns in which that neighbour is most unusually near."""
        return near_columns(self.columns, self.terms[neighbour], self.usual_terms)

    def to_dict(self) -> dict[str, Any]:
        """Give the prediction, the query and the neighbours in Python's own types."""
        neighbors = [
            {
                "row": int(row),
                "label": _plain(self.row_labels[rank]),
                "distance": float(self.distances[rank]),
                "share": float(self.shares[rank]),
                "target": _plain(self.targets[rank]),
                "values": dict(zip(self.columns, map(_plain, self.values[rank]), strict=True)),
                "near_in": self.near_in(rank),
                "far_in": self.far_in(rank),
            }
            for rank, row in enumerate(self.rows)
        ]
        return {
            "prediction": _plain(self.prediction),
            "query": dict(zip(self.columns, map(_plain, self.query), strict=True)),
            "neighbors": neighbors,
            "unlisted_share": self.unlisted_share,
        }

    def to_frame(self) -> Any:
        """Give a data frame with a row for each neighbour. See `Explanations.to_frame`."""
        return Explanations([self]).to_frame()

    def _display(self) -> tuple[str, list[list[str]], str]:
        """A title, a table under its header, and a footnote. The columns shown are those that matter most."""
        title = f"Prediction: {_text(self.prediction)}"
        if not len(self.rows):
            return f"{title} (no training row is near enough to vote)", [], ""
        shown = telling_columns(self, _SHOWN_COLUMNS)
        names = [_text(self.columns[column]) for column in shown]
        table = [
            ["row", "distance", "share", "target", *names, "near in", "far in"],
            ["query", "", "", "", *map(_brief, self.query[shown]), "", ""],
        ]
        for rank, label in enumerate(self.row_labels[:_SHOWN_ROWS]):
            vote = [f"{self.distances[rank]:.4g}", f"{self.shares[rank]:.1%}", self.targets[rank]]
            cells = [
                label,
                *vote,
                *map(_brief, self.values[rank, shown]),
                self.near_in(rank),
                self.far_in(rank),
            ]
            table.append(list(map(_text, cells)))
        if not self.columns:
            table = [line[:4] for line in (table[0], *table[2:])]
        return title, table, self.rest_in_words(_SHOWN_ROWS)

    def rest_in_words(self, shown: int) -> str:
        """Sum up the vote of the rows after the first `shown`. It is empty if those have the whole vote."""
        shares, targets = self.shares[shown:], self.targets[shown:]
        if not (rest := shares.sum() + self.unlisted_share):
            return ""
        words = f"More rows, none nearer, have {rest:.1%} of the vote"
        if self.unlisted_share or targets.ndim > 1:
            return f"{words}."
        if not self.is_classification:
            return f"{words}, with a mean target of {_text(np.average(targets, weights=shares))}."
        totals: Counter[str] = Counter()
        for target, share in zip(targets, shares, strict=True):
            totals[_text(target)] += share
        leading = ", ".join(f"{share:.1%} for {name}" for name, share in totals.most_common(_NAMED_CLASSES))
        return f"{words}: {leading}."

    def __repr__(self) -> str:
        title, table, footnote = self._display()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table]
        return "\n".join(filter(None, [title, *lines, footnote]))

    def _repr_html_(self) -> str:
        title, table, footnote = self._display()
        rows = "".join(
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in line) + "</tr>"
            for tag, line in zip(["th", *["td"] * len(table)], table, strict=False)
        )
        note = f"<p>{footnote}</p>" if footnote else ""
        return f"<p><strong>{escape(title)}</strong></p><table>{rows}</table>{note}"


class Explanations(list[Explanation]):
    """A list with an `Explanation` for each query.

    Examples
    --------
    >>> model = nearkin.KNeighborsClassifier(1).fit([[0], [9]], ["owl", "elk"])
    >>> model.explain([[1], [7]]).to_frame()["row"].to_list()
    [0, 1]
    """

    def to_frame(self) -> Any:
        """Give a data frame with a row for each query and neighbour.

        Returns
        -------
        pandas frame if the queries were one, or else Polars frame
            `query` and `row` are labels from the frames' indexes, or else positions. Then come `prediction`,
            `position`, `distance`, `share`, `target`, `near_in`, `far_in` and the neighbour's own values. A
            training column with one of these names gets " (input)" added.
        """
        records = []
        for each in self:
            for found in each.to_dict()["neighbors"]:
                values = {
                    name + " (input)" * (name in _FRAME_COLUMNS): it for name, it in found["values"].items()
                }
                asked = _plain(each.query_label), _plain(each.prediction)
                vote = [found[key] for key in ("label", "row", "distance", "share", "target")]
                reasons = ", ".join(found["near_in"]), ", ".join(found["far_in"])
                records.append(dict(zip(_FRAME_COLUMNS, [*asked, *vote, *reasons], strict=True)) | values)
        names = dict.fromkeys([*_FRAME_COLUMNS, *(name for record in records for name in record)])
        columns = {name: [record.get(name) for record in records] for name in names}
        if self and self[0].library == "pandas":
            return import_module("pandas").DataFrame(columns)
        return import_module("polars").DataFrame(columns, strict=False)

    def _more(self) -> list[str]:
        return [f"... and {len(self) - _SHOWN_QUERIES} more"] if len(self) > _SHOWN_QUERIES else []

    def __repr__(self) -> str:
        return "\n\n".join([*map(repr, self[:_SHOWN_QUERIES]), *self._more()])

    def _repr_html_(self) -> str:
        return "".join([*(each._repr_html_() for each in self[:_SHOWN_QUERIES]), *self._more()])


def telling_columns(explanation: Explanation, most: int) -> np.ndarray:
    """The positions of the columns in which the voters are nearest, compared with typical rows."""
    shares = explanation.shares
    gains = explanation.usual_terms - shares @ explanation.terms / shares.sum()
    return np.sort(np.argsort(-gains, kind="stable")[:most])


def far_columns(columns: list[str], terms: np.ndarray) -> list[str]:
    """The columns with the largest terms, without any below a fifth of the largest."""
    order = np.argsort(-terms, kind="stable")[:_NAMED_COLUMNS]
    least = max(0.0, 0.2 * terms.max(initial=0))
    return [columns[column] for column in order if terms[column] > least]


def near_columns(columns: list[str], terms: np.ndarray, usual_terms: np.ndarray) -> list[str]:
    """The other columns whose terms are farthest below the usual ones."""
    far = np.isin(columns, far_columns(columns, terms))
    return far_columns(columns, np.where(far, 0, usual_terms - terms))


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):  # in nanoseconds, it would become an integer
        value = value.astype(f"{value.dtype.kind}8[us]")
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _brief(value: Any) -> str:
    """A cell for a table: the start of a long text, or of a vector."""
    text = (
        f"[{_text(value[:_SHOWN_NUMBERS])}{', …' * (len(value) > _SHOWN_NUMBERS)}]"
        if isinstance(value, list)
        else _text(value)
    )
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"


def _text(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    return printable(str(value))
