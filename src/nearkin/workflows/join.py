"""`join`: gives each row of one table its nearest row of another."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from nearkin.io.formats.frames import is_pandas
from nearkin.io.options import ReadOptions
from nearkin.io.totals import without_totals
from nearkin.predictors.rules import drop_beyond
from nearkin.search import Eligibility, Neighbors
from nearkin.workflows import loading
from nearkin.workflows.join_columns import (
    Comparing,
    fit_join_distance,
    shared_columns,
    with_text_columns,
    without_empty_columns,
)
from nearkin.workflows.join_result import Matching
from nearkin.workflows.keywords import JoinKeywords
from nearkin.workflows.notices import progress
from nearkin.workflows.options import Layout, check_switches, given, grouped
from nearkin.workflows.search_rules import Rules
from nearkin.workflows.sides import Side, pair_columns
from nearkin.workflows.similarity import unit_of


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


def match_rows(left: Any, right: Any, **options: Any) -> Matching:
    """Find each left row's partner. `options` are those of `join`."""
    comparing, rules, layout = grouped(options, Comparing, Rules, Layout)
    check_switches(unique=comparing.unique)
    layout.check_keeps_rows("join")
    reading = ReadOptions(**given(layout))
    own, other = Side.read(left, "the left frame", reading), Side.read(right, "the right frame", reading)
    if other.frame is None:  # a file's row of totals is nobody's partner
        other = replace(other, table=without_totals(other.table))
    for side in (own, other):
        loading.tell_notes(side.name, side.table.notes)
    own, other = with_text_columns(own, other, comparing)
    pairs = pair_columns(comparing.on, own, other, "on") or shared_columns(own, other, comparing, rules)
    pairs = without_empty_columns(own, other, pairs)
    eligibility = rules.eligibility(own, other)
    predictor, queries = fit_join_distance(own, other, pairs, comparing)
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
