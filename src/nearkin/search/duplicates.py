"""Finds the rows of an array that are equal to one another.

Rows are sorted by a hash and compared with the row before. That needs no copy of them, where `numpy.unique`
makes three. Values are equal if their bits are, and 0.0 equals -0.0.
"""

import functools
import math

import numpy as np

from nearkin.runtime.jit import inlined, kernel
from nearkin.search.index import ragged_range
from nearkin.simd.intrinsics import address_of, prefetch

_FEWEST_ROWS, _FEWEST_NARROW_ROWS = 1024, 128  # in smaller tables, ties cost a search too little to matter
_NARROW = 4  # columns; duplicates are likeliest in few of them
_MANY_DUPLICATES = 8  # of an average row; fewer cost the searches less than finding them costs the fit


def find_duplicates(rows: np.ndarray, ordered: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Group equal rows (or images). Returns the first row of each group, and each row's group.

    With `ordered`, groups are numbered in the order of their bytes, and not of their hashes. That is slower,
    but a seeded sample of the groups then stays the same from release to release.
    """
    order, starts = sort_into_groups(rows)
    firsts, numbers = order[starts].astype(np.int64), np.arange(len(starts))
    if ordered:
        words = _take_words(rows, firsts)
        by_bytes = np.argsort(words.view(f"V{words.itemsize * words.shape[1]}").ravel())
        firsts, numbers = firsts[by_bytes], np.argsort(by_bytes)
    groups = np.empty(len(rows), np.int64)
    groups[order] = numbers.repeat(np.diff(starts, append=len(rows)))
    return firsts, groups


def sort_into_groups(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the row numbers (int32) with equal rows adjacent and ascending, and where each group starts."""
    words, sign = _as_words(rows)
    keys = np.sort(_hashes(words, sign) << 32 | np.arange(len(rows)))
    order, hashes, differs = keys.astype(np.int32), keys >> 32, np.empty(len(rows), bool)
    _compare_with_previous(words, sign, order, differs)
    # Different rows that share a hash may be interleaved, so those few are sorted by their values too.
    if len(shared := np.unique(hashes[1:][differs[1:] & (hashes[1:] == hashes[:-1])])):
        first, stop = hashes.searchsorted(shared), hashes.searchsorted(shared, "right")
        slots = ragged_range(first, stop - first)
        values = _take_words(rows, order[slots])
        order[slots] = order[slots][np.lexsort([*values.T, hashes[slots]])]
        _compare_with_previous(words, sign, order, differs)
    return order, np.flatnonzero(differs)


def has_many_duplicates(rows: np.ndarray) -> bool:
    """Estimate from a sample whether an index should group its equal rows.

    As in the birthday problem, 2√n random rows hold about twice as many equal pairs as a row has duplicates.
    """
    if len(rows) < (_FEWEST_NARROW_ROWS if rows.shape[1] <= _NARROW else _FEWEST_ROWS):
        return False
    sample = rows.take(_random_words(2 * math.isqrt(len(rows))) % len(rows), axis=0)
    counts = np.unique(_hashes(*_as_words(sample)), return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2 > 2 * _MANY_DUPLICATES


def _as_words(rows: np.ndarray) -> tuple[np.ndarray, np.uint64]:
    """View the rows as unsigned integers. Also returns the word that stands for -0.0, or else 0."""
    width = math.prod(rows.shape[1:])
    # A float is a word of its own.
    size = math.gcd(rows.itemsize * (1 if rows.dtype.kind == "f" else width), 8)
    words = np.ascontiguousarray(rows).reshape(len(rows), width).view(f"u{size}")
    words.flags.writeable = False  # so that one compiled kernel serves read-only memory maps too
    return words, np.uint64((rows.dtype.kind == "f") << 8 * size - 1)


def _take_words(rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Copy some rows as words, with -0.0 made into 0.0."""
    taken = rows[chosen]
    if taken.dtype.kind == "f":
        taken += 0
    return _as_words(taken)[0]


@functools.lru_cache(maxsize=16)
def _random_words(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**32, size=count, dtype=np.uint32)


def _hashes(words: np.ndarray, sign: np.uint64) -> np.ndarray:
    hashes = np.empty(len(words), np.int64)
    _hash_rows(words, sign, _random_words(2 * words.shape[1]).view(np.uint64), hashes)
    return hashes


@inlined
def _without_negative_zero(word: int, sign: np.uint64) -> np.uint64:
    return np.uint64(0) if np.uint64(word) == sign else np.uint64(word)


@kernel
def _hash_rows(words: np.ndarray, sign: np.uint64, factors: np.ndarray, hashes: np.ndarray) -> None:
    """Multiply-shift hashing to 32 bits. A word's halves are mixed, since round floats end in zeros."""
    half = np.uint64(32)
    for row in range(words.shape[0]):
        total = np.uint64(0)
        for column in range(words.shape[1]):
            word = _without_negative_zero(words[row, column], sign)
            total += (word ^ (word >> half)) * factors[column]
        hashes[row] = total >> half


@kernel
def _compare_with_previous(
    words: np.ndarray, sign: np.uint64, order: np.ndarray, differs: np.ndarray
) -> None:
    for slot in range(len(order)):
        prefetch(address_of(words[order[min(slot + 24, len(order) - 1)]]))
        row, previous, bits = words[order[slot]], words[order[max(slot - 1, 0)]], np.uint64(slot == 0)
        for column in range(len(row)):
            bits |= _without_negative_zero(row[column], sign) ^ _without_negative_zero(previous[column], sign)
        differs[slot] = bits != 0
