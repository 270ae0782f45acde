"""`impute`: fills the missing cells of a file or frame, each with a copy of another cell of its column."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import polars as pl

from nearkin.io.errors import option, shown
from nearkin.io.formats.frames import is_pandas
from nearkin.io.formats.trimming import empty_rows
from nearkin.io.options import ReadOptions
from nearkin.io.roles import saved_index
from nearkin.io.totals import without_totals
from nearkin.predictors.cleaning.column_models import OWN_CODES, holds_own_codes
from nearkin.predictors.cleaning.filling import usual_spellings
from nearkin.predictors.cleaning.imputer import Imputer, held_out_errors
from nearkin.runtime.threads import thread_count
from nearkin.tables.columns import Table
from nearkin.tables.diagnostics.ids import SAVED_INDEX, identifier_reason
from nearkin.tables.free_text import is_free_text
from nearkin.tables.parsing.markers import null_equal
from nearkin.tables.parsing.sentinels import find_sentinel
from nearkin.tables.reading import read_table
from nearkin.workflows import loading
from nearkin.workflows.impute_summary import ImputeSummary
from nearkin.workflows.keywords import ImputeKeywords
from nearkin.workflows.notices import notify
from nearkin.workflows.options import Layout, Sampling, check_switches, given, grouped
from nearkin.workflows.side_output import free_names, polars_columns
from nearkin.workflows.sides import Side, find_in_either


@dataclass(frozen=True, kw_only=True)
class Filling:
    """Which columns are filled, and how. `impute` documents them."""

    ignore: Any = None
    keep: Any = None
    text: Any = None
    mark: bool = False
    seed: int = 0


def impute(data: Any, *, return_summary: bool = False, **options: Unpack[ImputeKeywords]) -> Any:
    """Fill the missing numbers, categories and dates of a table, as `nearkin impute` does.

    Each is predicted from the rest of its row, and gets the nearest value that its column has. Ids and free
    text are not filled. All rows, columns, types and present cells stay as they are.

    Parameters
    ----------
    data : path, pandas or Polars frame, Dataset or list of dicts
    return_summary : bool, default=False
    **options
        The command's options, with `_` for `-`:

        - `mark`: for each column with filled cells, add one named as in "age_filled" that marks them;
        - `ignore`: columns that are neither filled nor used;
        - `keep`: columns to fill although they look like ids;
        - `text`: columns whose numbers are categories;
        - `seed`, and how the file is written, as for `nearkin.read`.

    Returns
    -------
    filled : pandas frame with the index of `data` if that is one, or else Polars frame
    summary : ImputeSummary, if `return_summary`

    Examples
    --------
    >>> import polars as pl
    >>> pets = pl.DataFrame({"kind": ["cat", "dog", "cat", "dog", None], "kg": [4, 30, 4, None, 5]})
    >>> nearkin.impute(pets).rows()[3:]
    [('dog', 30), ('cat', 5)]
    """
    check_switches(return_summary=return_summary)
    filled = fill_cells(data, **options)
    frame = filled.to_pandas() if is_pandas(data) else filled.to_polars(typed=True)
    return (frame, filled.summary()) if return_summary else frame


@dataclass(frozen=True)
class Filled:
    side: Side
    filling: Filling
    table: Table | None  # the columns and rows that were learned from
    sources: dict[str, np.ndarray]  # for each column with filled cells: the row that each cell comes from
    unfilled: dict[str, str]  # why each other column keeps its missing cells

    def to_polars(self, typed: bool) -> pl.DataFrame:
        """Without `typed`, the cells of a text file stay as they were written."""
        names, marks = self.side.names, self._marks(self.side.names)
        columns = [
            cells.gather(self.sources[name]) if name in self.sources else cells
            for name, cells in zip(names, polars_columns(self.side, names, typed), strict=True)
        ]
        return pl.DataFrame({it.name: it for it in columns} | marks)

    def to_pandas(self) -> Any:
        frame = self.side.frame.copy()
        for name, rows in self.sources.items():
            cells = frame.iloc[:, (at := self.side.names.index(name))]
            frame.isetitem(at, cells.take(rows).set_axis(frame.index))
        return frame.assign(**self._marks(list(frame.columns)))

    def _filled(self) -> dict[str, np.ndarray]:
        return {name: rows != np.arange(len(rows)) for name, rows in self.sources.items()}

    def _marks(self, taken: list[Any]) -> dict[str, np.ndarray]:
        masks = self._filled() if self.filling.mark else {}
        return dict(
            zip(free_names((f"{it}_filled" for it in masks), taken, "_"), masks.values(), strict=True)
        )

    def summary(self) -> ImputeSummary:
        counts = {name: int(mask.sum()) for name, mask in self._filled().items()}
        errors = {}
        if self.table and counts:
            wanted = list(map(self.table.names.index, counts))
            errors = held_out_errors(self.table, wanted, self.filling.seed, thread_count(None))
        return ImputeSummary(counts, errors, self.unfilled)


def fill_cells(data: Any, **options: Any) -> Filled:
    """Find the cell to copy into each gap. `options` are those of `impute`."""
    filling, layout = grouped(options, Filling, Layout)
    check_switches(mark=filling.mark)
    seed = Sampling(seed=filling.seed).seed
    layout.check_keeps_rows("impute")
    side = Side.read(data, "the frame", ReadOptions(**given(layout), keeps_empty_rows=True))
    loading.tell_notes(side.name, side.table.notes)
    # A row of totals is no record, and nor is a file's empty row. They stay as they are.
    rows = np.flatnonzero(~empty_rows(side.table)) if loading.is_path(data) else np.arange(len(side))
    rows = rows[: without_totals(side.table.take(rows)).cells.height]
    columns, gaps, unfilled = _read_columns(side.take(rows), filling)
    if not any(mask.any() for mask in gaps.values()):
        return Filled(side, filling, None, {}, unfilled)
    table = read_table(pl.DataFrame(columns))
    wanted = [at for at, name in enumerate(table.names) if gaps[name].any()]
    threads, sources = thread_count(None), {}
    for at, donors in Imputer.fit(table, wanted, seed, threads).donors(table, threads).items():
        name = table.names[at]
        usual = usual_spellings(table.columns[at], side.table.cells[name][rows].to_numpy())
        sources[name] = np.arange(len(side))
        sources[name][rows[gaps[name]]] = rows[usual[donors[gaps[name]]]]
    return Filled(side, filling, table, sources, unfilled)


def _read_columns(side: Side, filling: Filling) -> tuple[list[pl.Series], dict[str, Any], dict[str, str]]:
    """Give the typed columns to learn from, masks of their gaps, and why others keep theirs."""
    ignored, kept, texts = (
        find_in_either(getattr(filling, keyword), [side], keyword)[0]
        for keyword in ("ignore", "keep", "text")
    )
    # The levels of a pandas index come after its columns, and are never filled.
    width = side.frame.shape[1] if is_pandas(side.frame) else len(side.names)
    index, columns, gaps = saved_index(side.table), [], {}
    unfilled: dict[str, str] = {}
    reason: str | None
    for at, name in enumerate(side.names):
        cells = side.table.cells[name]
        if name in ignored:
            continue
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            values, reason = cells, "it holds no numbers, dates or categories"
        else:
            values = _typed(side, name, name in texts)
            reason = None if name in kept or name in texts else _reason_to_skip(side, values, index)
        if reason := reason or (None if values.count() else "it has no value"):
            unfilled |= {name: reason} if values.has_nulls() and at < width else {}
            continue
        gaps[name] = values.is_null().to_numpy() & (at < width)
        if values.dtype.is_numeric() and (sentinel := find_sentinel(values.to_numpy())) is not None:
            values = null_equal(values, [sentinel])
            notify(
                f"In {shown(name)}, {sentinel:g} seems to mean a missing value. It stays, and is not learned "
                f"from. {option('missing', f'{sentinel:g}')} fills it.",
                UserWarning,
            )
        columns.append(values.cast(pl.Categorical) if values.dtype == pl.String else values)
    for name, reason in unfilled.items():
        notify(f"{shown(name)} is not filled: {reason}.", UserWarning)
    return columns, gaps, unfilled


def _typed(side: Side, name: str, as_text: bool) -> pl.Series:
    cells = side.table.cells[name]
    if name in side.table.categories and not side.options.missing:  # where even "N/A" is a category
        return cells
    if cells.dtype.is_float() and cells.is_infinite().any() and not as_text:
        return cells.fill_nan(None)
    return side.text(name) if as_text or _has_leading_zeros(side, name) else side.values(name)


def _has_leading_zeros(side: Side, name: str) -> bool:
    """Whether a column holds digits such as 01067, which are codes, and so have no mean."""
    cells = side.table.cells[name]
    if cells.dtype != pl.String or not cells.str.contains(r"^\s*0\d{3,}\s*$").any():
        return False
    return side.text(name).str.contains(r"^\d+$").all()


def _reason_to_skip(side: Side, values: pl.Series, index: list[str]) -> str | None:
    name = values.name
    if name in index:
        return SAVED_INDEX
    if isinstance(values.dtype, pl.Array):
        return "it holds lists"
    if values.dtype == pl.String and is_free_text(name, values.drop_nulls()):
        return "it is free text"
    if values.dtype.is_numeric() and holds_own_codes(name, values.to_numpy()):
        return OWN_CODES
    return identifier_reason(values, first=name == side.names[0])
