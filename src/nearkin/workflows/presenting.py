"""Gives results to Python callers: frames in their own library, and summaries as text and HTML."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np
import polars as pl

from nearkin.io.formats.frames import is_pandas
from nearkin.io.raw import Places
from nearkin.predictors.row_labels import row_labels_of, take_labels
from nearkin.runtime.text import printable

_LISTED_NUMBERS = 3


def to_pandas(table: pl.DataFrame, index: Any) -> Any:
    """Convert a result of simple columns. Polars' own conversion would need pyarrow."""
    import pandas as pd

    columns = {it.name: it.to_list() if it.dtype == pl.String else it.to_numpy() for it in table}
    return pd.DataFrame(columns, index=index)


def to_series(values: Any) -> pl.Series:
    """An array of objects goes by way of a list, so that Polars infers their type."""
    return pl.Series(values.tolist() if isinstance(values, np.ndarray) and values.dtype == object else values)


def index_labels(data: Any, places: Places) -> np.ndarray | None:
    """The index labels of the rows that were kept of a pandas frame. None for other data."""
    labels = row_labels_of(data) if is_pandas(data) else None
    return None if labels is None else take_labels(labels, places.positions - 1)


def number(value: object) -> str:
    """Write a value for a person: floats with six digits, and a dict as name=value pairs."""
    if value is None:
        return ""
    if isinstance(value, dict):
        return " ".join(f"{key}={number(item)}" for key, item in value.items())
    if isinstance(value, list) and len(value) > _LISTED_NUMBERS:  # a vector
        return f"[{', '.join(map(number, value[:_LISTED_NUMBERS]))}, …]"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.6g}"
    return str(value)


class Displayed(ABC):
    """A result that prints as text, and displays as HTML in a notebook."""

    @abstractmethod
    def _display(self) -> tuple[str, dict[str, str], list[str]]:
        """A title, named values, and notices."""

    def __repr__(self) -> str:
        return as_text(*self._display())

    def _repr_html_(self) -> str:
        return as_html(*self._display())


def as_text(title: str, facts: dict[str, str], notices: Iterable[str]) -> str:
    """A result's `repr`."""
    width = max(map(len, facts), default=0)
    return "\n".join(
        map(printable, [title, *(f"  {name:{width}}  {it}" for name, it in facts.items()), *notices])
    )


def as_html(title: str, facts: dict[str, str], notices: Iterable[str]) -> str:
    """A result's display in a notebook."""

    def tag(name: str, text: str) -> str:
        return f"<{name}>{escape(printable(text))}</{name}>"

    rows = "".join(f"<tr>{tag('th', name)}{tag('td', text)}</tr>" for name, text in facts.items())
    return f"<p>{tag('strong', title)}</p><table>{rows}</table>" + "".join(tag("p", it) for it in notices)
