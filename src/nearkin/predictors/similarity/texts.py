"""How names and free text become coordinates: TF-IDF of character n-grams.

All text columns share their axes, so a word that one row has in its title and another in its description
still counts. Each column is scaled to its own length first, so a long one does not drown a short one.
"""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse
from xxhash import xxh3_64_intdigest

from nearkin.tables.blocks.ngrams import NGrams, document_frequencies
from nearkin.tables.columns import Table

_NAME_LETTERS = 20  # in texts that are no longer on average, one typing error spoils most longer n-grams
_SHORT_NGRAMS, _LONG_NGRAMS = (3, 3), (3, 5)
_TITLE_LETTERS = 60  # a column of longer texts describes more than it names, and counts for less
_ACCENT = "[\u0300-\u036f]"
_MISSING_AXES = 1 << 14


class Texts(NamedTuple):
    columns: list[int]
    ngrams: list[NGrams]  # of each column: the same buckets, with its own document frequencies
    weights: np.ndarray  # of each column

    @classmethod
    def fit(cls, table: Table, columns: list[int], weights: np.ndarray) -> Self:
        texts = [_plain(table.columns[at]) for at in columns]
        letters = np.array([it.str.len_chars().mean() or 1 for it in texts], float)
        lengths = _SHORT_NGRAMS if letters.max() <= _NAME_LETTERS else _LONG_NGRAMS
        frequencies = [document_frequencies(it.to_list(), lengths, False) for it in texts]
        buckets = np.flatnonzero(sum(frequencies)).astype(np.int32)
        idf = [1 + np.log((1 + table.shape[0]) / (1 + it[buckets])) for it in frequencies]
        brevity = np.minimum(1, _TITLE_LETTERS / letters) ** 1.5
        ngrams = [NGrams(buckets, it.astype(np.float32), lengths, False) for it in idf]
        return cls(columns, ngrams, weights * brevity / brevity.max())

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
        for at, ngrams, weight in zip(self.columns, self.ngrams, self.weights, strict=True):
            rows = ngrams.rows(_plain(table.columns[at]).to_list())
            missing = self._missing(table, at, np.diff(rows.indptr) == 0)
            parts.append(sparse.hstack([rows, missing], "csr") * float(np.sqrt(weight)))
        return parts

    def _missing(self, table: Table, column: int, is_missing: np.ndarray) -> sparse.csr_array:
        """A missing text is like no other, unless the rows' other texts are the same: they pick its axis."""
        others = zip(*(table.columns[at][is_missing] for at in self.columns), strict=True)
        axes = [xxh3_64_intdigest(ascii(it).encode(), column) % _MISSING_AXES for it in others]
        starts = np.append(0, np.cumsum(is_missing)).astype(np.int32)
        entries = np.ones(len(axes), np.float32), np.array(axes, np.int32), starts
        return sparse.csr_array(entries, (len(is_missing), _MISSING_AXES))


def _plain(texts: np.ndarray) -> pl.Series:
    """Without punctuation, so that "AB-120" is "AB120". A word with accents counts with and without them."""
    cells = pl.Series(texts.tolist(), dtype=pl.String).str.normalize("NFKD")
    cells = cells.str.replace_all("[\\p{Pd}'\u2019]", "").str.replace_all(r"\p{P}", " ")
    accented = cells.str.extract_all(rf"\S*{_ACCENT}\S*").list.join(" ").str.normalize("NFC")
    return cells.str.replace_all(_ACCENT, "") + " " + accented
