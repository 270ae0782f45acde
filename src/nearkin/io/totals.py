"""Tell a last row of totals from a row of data."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.io.cells import numbers
from nearkin.io.cells.column import Cells
from nearkin.io.cells.infer import infer_column
from nearkin.io.cells.markers import PADDING, present_values
from nearkin.io.raw import RawTable

TOTAL_WORD = r"(?i)^\s*(?:grand )?(?:totals?|sum|summe|gesamt|totale|totaal|suma|合计|总计|итого):?\s*$"
_FEWEST_TERMS = 5  # where no word says that a row holds totals. One of 1, 2, 3 is the sum of the others
_ROUNDING = 0.01  # of a sum whose terms were rounded for display


class _Check(NamedTuple):
    is_sum: bool
    terms: int


def without_totals(table: RawTable) -> RawTable:
    """For rows to learn from or to score. Rows to predict on are all kept."""
    if table.cells.height < 3 or table.layout.get("format") not in ("text", "excel", "parquet"):
        return table
    if not _ends_in_totals(table):
        return table
    return table.take(slice(-1)).noting(f"Left out as a row of totals: {table.places[-1]}.")


def _ends_in_totals(table: RawTable) -> bool:
    last = table.cells.row(-1, named=True)
    labels = [name for name, cell in last.items() if isinstance(cell, str) and re.match(TOTAL_WORD, cell)]
    if not labels:
        return _all_sums(table)
    # Among numbers or dates the word is no value, so its row is no data.
    above = table.take(slice(-1))
    if infer_column(Cells(above.cells[labels[0]], above.places)).kind != "text":
        return True
    # Beside its sums, such a row may have means.
    found = [check.is_sum for check in _checks(table, _ROUNDING)]
    return 2 * sum(found) >= len(found) > 0


def _all_sums(table: RawTable) -> bool:
    """Whether each number of the last row is a sum, beyond what chance would give."""
    columns = 0
    for check in _checks(table, 0):
        if not check.is_sum:
            return False
        columns += check.terms >= _FEWEST_TERMS
    # A row of data has its categories from among those above.
    is_new = (not (cells[:-1] == cells[-1]).any() for cells in table.cells if _is_word(cells[-1]))
    return columns > 1 or (columns == 1 and (None in table.cells.row(-1) or any(is_new)))


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and not numbers.may_be_number(cell.strip(PADDING))


def _checks(table: RawTable, rounding: float) -> Iterator[_Check]:
    """One for each column that ends in a number, and has other numbers than 0."""
    for cells in table.cells:
        is_number = cells.dtype == pl.String or cells.dtype.is_numeric()
        if is_number and cells[-1] is not None and not _is_word(cells[-1]):
            checks = [_check(amounts, rounding) for amounts in _readings(cells) if np.any(amounts)]
            if checks:
                yield max(checks)


def _check(amounts: np.ndarray, rounding: float) -> _Check:
    terms, last = amounts[:-1], amounts[-1]
    sizes, count = np.abs(terms), np.count_nonzero(terms)
    stands_out = abs(last) > sizes.max(initial=0)
    tolerance = max(1e-6 * sizes.sum(), rounding * abs(last) * stands_out)
    # Small whole numbers of both signs often add up to another of them.
    is_telling = count > 1 and (stands_out or last % 1 != 0)
    return _Check(bool(is_telling and abs(terms.sum() - last) <= tolerance), int(count))


def _readings(cells: pl.Series) -> Iterator[np.ndarray]:
    """The column's numbers, with each decimal mark that its last cell allows."""
    readings = [cells.cast(pl.Float64, strict=False)]
    if readings[0].count() < cells.count():
        bare = numbers.split_unit(present_values(cells))[0]
        marks = [mark for mark in numbers.PATTERNS if numbers.fits(bare[-1:], mark).any()]
        readings = [numbers.to_plain(bare, mark).cast(pl.Float64, strict=False) for mark in marks]
    for amounts in readings:
        if amounts[-1] is not None and np.isfinite(amounts[-1]):
            yield amounts.filter(amounts.is_finite()).to_numpy()
