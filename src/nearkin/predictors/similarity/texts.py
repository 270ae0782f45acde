"""How names and free text become coordinates: TF-IDF of character 3-grams, and of words in longer text.

All text columns share their axes, so a word that one row has in its title and another in its description
still counts. Each cell has a share of its row's length, which depends on its number of letters.
"""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse
from xxhash import xxh3_64_intdigest

from nearkin.tables.blocks.ngrams import NGrams, learn_ngrams
from nearkin.tables.columns import Table

_NAME_LETTERS = 20  # in texts that are no longer on average, one typing error spoils too many of the words
_TITLE_LETTERS = 60
_ACCENT = "[\u0300-\u036f]"
_MISSING_AXES = 1 << 14


class Texts(NamedTuple):
    columns: list[int]
    ngrams: NGrams
    weights: np.ndarray  # of each column

    @classmethod
    def fit(cls, table: Table, columns: list[int], weights: np.ndarray) -> Self:
        cells = [_cells(table.columns[at]) for at in columns]
        letters = np.array([it.str.len_chars().mean() or 0 for it in cells], float)
        texts = _spelling(pl.concat(cells).drop_nulls())
        return cls(columns, learn_ngrams(texts, (3, 3), bool(letters.max() > _NAME_LETTERS)), weights)

    def coordinates(self, table: Table) -> sparse.csr_array:
        parts = self._unscaled(table)
        total = sum(parts[1:], parts[0])
        return self._scaling(total) @ total

    def parts(self, table: Table) -> list[sparse.csr_array]:
        """What each column gives to the coordinates."""
        parts = self._unscaled(table)
        scaling = self._scaling(sum(parts[1:], parts[0]))
        return [scaling @ part for part in parts]

    def _scaling(self, total: sparse.csr_array) -> sparse.dia_array:
        return sparse.diags_array(np.sqrt(self.weights.sum() / 2 / total.power(2).sum(axis=1, dtype=float)))

    def _unscaled(self, table: Table) -> list[sparse.csr_array]:
        parts = []
        for at, weight in zip(self.columns, self.weights, strict=True):
            cells = _cells(table.columns[at])
            rows = self.ngrams.rows(_spelling(cells))
            missing = self._missing(table, at, np.diff(rows.indptr) == 0)
            scaling = sparse.diags_array(np.sqrt(weight * _shares(cells)))
            parts.append(scaling @ sparse.hstack([rows, missing], "csr"))
        return parts

    def _missing(self, table: Table, column: int, is_missing: np.ndarray) -> sparse.csr_array:
        """A missing text is like no other, unless the rows' other texts are the same: they pick its axis."""
        others = zip(*(table.columns[at][is_missing] for at in self.columns), strict=True)
        axes = [xxh3_64_intdigest(ascii(it).encode(), column) % _MISSING_AXES for it in others]
        starts = np.append(0, np.cumsum(is_missing)).astype(np.int32)
        entries = np.ones(len(axes), np.float32), np.array(axes, np.int32), starts
        return sparse.csr_array(entries, (len(is_missing), _MISSING_AXES))


def _cells(column: np.ndarray) -> pl.Series:
    """Without punctuation, so that "AB-120" is "AB120", and with accents apart from their letters."""
    cells = pl.Series(column.tolist(), dtype=pl.String).str.normalize("NFKD")
    return cells.str.replace_all("[\\p{Pd}'\u2019]", "").str.replace_all(r"\p{P}", " ")


def _spelling(cells: pl.Series) -> list[str | None]:
    """Without accents. Then the words with an accent or a digit follow again, as they were written.

    So accents still tell names apart, and codes such as model numbers count for more than plain words.
    """
    marked = cells.str.extract_all(rf"\S*(?:{_ACCENT}|\d)\S*").list.join(" ").str.normalize("NFC")
    return (cells.str.replace_all(_ACCENT, "") + " " + marked).to_list()


def _shares(cells: pl.Series) -> np.ndarray:
    """More letters are more evidence, up to a title's length. A longer text describes more than it names.

    A missing text counts as one letter, so that a row is not far from its partner for lack of a description.
    """
    length = cells.str.len_chars().fill_null(0).clip(lower_bound=1).to_numpy() / _TITLE_LETTERS
    return np.sqrt(np.minimum(length, 1 / length))
