"""Detect a last row of totals, which is not data."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.io.raw import RawTable
from nearkin.tables.parsing import numbers
from nearkin.tables.parsing.infer import infer_column
from nearkin.tables.parsing.markers import PADDING, clean_values
from nearkin.tables.parsing.raw_column import RawColumn

TOTAL_WORD = r"(?i)^\s*(?:grand )?(?:totals?|sum|summe|gesamt|totale|totaal|suma|合计|总计|итого):?\s*$"
_FEWEST_TERMS = 5  # for a row with no label such as "Total", since short sums match by chance
_ROUNDING = 0.01  # of a sum whose terms were rounded for display


class _SumCheck(NamedTuple):
    is_sum: bool
    terms: int


def without_totals(table: RawTable) -> RawTable:
    """Drop a last row of totals. This is for rows to learn from or to score, never for rows to predict on."""
    if table.cells.height < 3 or table.layout.get("format") not in ("text", "excel", "parquet", "frame"):
        return table
    if not _ends_in_totals(table):
        return table
    return table.take(slice(-1)).noting(f"Left out as a row of totals: {table.places[-1]}.")


def _ends_in_totals(table: RawTable) -> bool:
    last = table.cells.row(-1, named=True)
    labels = [name for name, cell in last.items() if isinstance(cell, str) and re.match(TOTAL_WORD, cell)]
    if not labels:
        return _all_sums(table)
    # In a column of numbers or dates, the word cannot be data.
    above = table.take(slice(-1))
    if infer_column(RawColumn(above.cells[labels[0]])).kind != "text":
        return True
    # Some of such a row's cells may be means, so half of them being sums is enough.
    found = [check.is_sum for check in _checks(table, _ROUNDING)]
    return 2 * sum(found) >= len(found) > 0


def _all_sums(table: RawTable) -> bool:
    """Whether each number of the last row is a sum, beyond what chance would give."""
    columns = 0
    for check in _checks(table, 0):
        if not check.is_sum:
            return False
        columns += check.terms >= _FEWEST_TERMS
    # A label that no earlier row has is evidence of totals.
    is_new = (not (cells[:-1] == cells[-1]).any() for cells in table.cells if _is_word(cells[-1]))
    return columns > 1 or (columns == 1 and (None in table.cells.row(-1) or any(is_new)))


def _is_word(cell: object) -> bool:
    if not isinstance(cell, str):
        return False
    if not re.search(r"\d", cell):
        return True
    return not numbers.split_unit(pl.Series([cell.strip(PADDING)]))[0].str.contains(numbers.ANY_PATTERN)[0]


def _checks(table: RawTable, rounding: float) -> Iterator[_SumCheck]:
    """Check each column that ends in a number, and is not all zeros."""
    for cells in table.cells:
        is_number = cells.dtype == pl.String or cells.dtype.is_numeric()
        if is_number and cells[-1] is not None and not _is_word(cells[-1]):
            checks = [_check(amounts, rounding) for amounts in _readings(cells) if np.any(amounts)]
            if checks:
                yield max(checks)


def _check(amounts: np.ndarray, rounding: float) -> _SumCheck:
    terms, last = amounts[:-1], amounts[-1]
    sizes, count = np.abs(terms), np.count_nonzero(terms)
    stands_out = abs(last) > sizes.max(initial=0)
    tolerance = max(1e-6 * sizes.sum(), rounding * abs(last) * stands_out)
    # Small whole numbers of both signs often add up to another of them.
    is_evidence = count > 1 and (stands_out or last % 1 != 0)
    return _SumCheck(bool(is_evidence and abs(terms.sum() - last) <= tolerance), int(count))


def _readings(cells: pl.Series) -> Iterator[np.ndarray]:
    """The column's numbers, with each decimal mark that its last cell allows."""
    readings = [cells.cast(pl.Float64, strict=False)]
    if readings[0].count() < cells.count():
        bare = numbers.split_unit(clean_values(cells))[0]
        marks = [mark for mark in numbers.PATTERNS if numbers.fits(bare[-1:], mark).any()]
        readings = [numbers.to_plain(bare, mark).cast(pl.Float64, strict=False) for mark in marks]
    for amounts in readings:
        if amounts[-1] is not None and np.isfinite(amounts[-1]):
            yield amounts.filter(amounts.is_finite()).to_numpy()
