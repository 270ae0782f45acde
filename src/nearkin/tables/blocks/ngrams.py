"""Turns texts into sparse rows of unit length: TF-IDF of hashed word and character n-grams.

The cosine of two rows says how alike their texts are, in any language. N-grams are known only by their hashes
(the hashing trick), so no word is stored.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.runtime.jit import inlined, kernel

Texts = Sequence[str | None] | np.ndarray

_BITS = 20
BUCKETS = 2 << _BITS  # character n-grams hash into the first half, and word n-grams into the second
_LONGEST_TEXT = 20_000  # characters; the rest of a text is passed over
_BATCH_CHARACTERS = 1 << 20
_SPACE = ord(" ")
_SEED, _MULTIPLIER = np.uint64(0xCBF29CE484222325), np.uint64(0x9E3779B97F4A7C15)


class NGrams(NamedTuple):
    """The n-grams of some training texts. `learn_ngrams` makes one."""

    buckets: np.ndarray  # the rising hashes of the known n-grams, each of which has a column
    idf: np.ndarray  # each column's inverse document frequency
    lengths: tuple[int, int]  # of the shortest and the longest character n-grams
    words: bool  # whether words and pairs of words count too, as much as all character n-grams

    def rows(self, texts: Texts) -> sparse.csr_array:
        """Give a float32 row for each text. That of a missing text is empty.

        A last column holds the length of a text's unknown n-grams, so they make it less like all known texts.
        """
        columns = np.zeros(BUCKETS, np.int32)  # from 1, so that 0 means unknown
        columns[self.buckets] = np.arange(1, len(self.buckets) + 1)
        idf = np.append(self.idf.max(initial=1), self.idf)
        batches = [sparse.csr_array((0, len(idf)), dtype=np.float32)]
        for counts in _count_in_batches(texts, self.lengths, self.words):
            size = counts.nnz + counts.shape[0]
            out = np.empty(size, np.float32), np.empty(size, np.int32), np.zeros_like(counts.indptr)
            _weigh(counts.data, counts.indices, counts.indptr, columns, idf, *out)
            batches.append(sparse.csr_array(out, (counts.shape[0], len(idf))))
        return sparse.vstack(batches, "csr")


def learn_ngrams(
    texts: Texts,
    lengths: tuple[int, int] = (2, 5),
    words: bool = True,
    fewest_texts: int = 1,
    most_columns: int = BUCKETS,
) -> NGrams:
    """Learn the n-grams that occur in at least `fewest_texts`, or the `most_columns` commonest of them."""
    frequencies = document_frequencies(texts, lengths, words)
    buckets = np.flatnonzero(frequencies >= fewest_texts)
    buckets = np.sort(buckets[np.argsort(-frequencies[buckets], kind="stable")[:most_columns]])
    idf = 1 + np.log((1 + len(texts)) / (1 + frequencies[buckets]))
    return NGrams(buckets.astype(np.int32), idf.astype(np.float32), lengths, words)


def document_frequencies(texts: Texts, lengths: tuple[int, int], words: bool) -> np.ndarray:
    """Count the texts that have an n-gram in each bucket."""
    frequencies = np.zeros(BUCKETS, np.int64)
    for counts in _count_in_batches(texts, lengths, words):
        frequencies += np.bincount(counts.indices, minlength=BUCKETS)
    return frequencies


def _count_in_batches(texts: Texts, lengths: tuple[int, int], words: bool) -> Iterator[sparse.csr_array]:
    """Yield (texts, BUCKETS) counts, for so few texts at a time that long ones fit in memory."""
    plain = list(map(_normalised, texts))
    ends = np.cumsum([0, *map(len, plain)])
    cuts = np.unique(
        np.append(np.searchsorted(ends, np.arange(0, ends[-1], _BATCH_CHARACTERS)), [0, len(plain)])
    )
    for first, last in pairwise(cuts):
        letters = np.frombuffer("".join(plain[first:last]).encode("utf-32-le", "replace"), np.uint32)
        hashes = np.empty(len(letters) * (lengths[1] - lengths[0] + 3), np.int32)
        starts = np.zeros(last - first + 1, np.int32)
        _hash_ngrams(letters, ends[first : last + 1] - ends[first], *lengths, words, hashes, starts)
        counts = sparse.csr_array(
            (np.ones(starts[-1], np.float32), hashes[: starts[-1]], starts), (last - first, BUCKETS)
        )
        counts.sum_duplicates()
        yield counts


def _normalised(text: str | None) -> str:
    """In one case and Unicode form, with one space around each word."""
    words = unicodedata.normalize("NFKC", (text or "")[:_LONGEST_TEXT]).casefold().split()
    return f" {' '.join(words)} " if words else ""


@inlined
def _mixed(state: np.uint64, value: np.uint64) -> np.uint64:
    state = (state ^ np.uint64(value)) * _MULTIPLIER
    return state ^ (state >> np.uint64(32))


@inlined
def _bucket(state: np.uint64) -> np.int32:
    return np.int32((state * _MULTIPLIER) >> np.uint64(64 - _BITS))


@inlined
def _is_in_word(letter: int) -> bool:
    """False for spaces and for the punctuation of ASCII, Latin-1 and East Asia, and general punctuation."""
    if letter < 0xC0:
        return ord("a") <= letter <= ord("z") or ord("0") <= letter <= ord("9")
    return not (0x2000 <= letter <= 0x206F or 0x3000 <= letter <= 0x303F)


@inlined
def _is_own_word(letter: int) -> bool:
    """True for Chinese and Japanese characters, which have no spaces between words, and for emoji."""
    return 0x2600 <= letter <= 0x9FFF or letter >= 0x1F000


@kernel
def _hash_ngrams(
    letters: np.ndarray,
    ends: np.ndarray,
    shortest: int,
    longest: int,
    words: bool,
    hashes: np.ndarray,
    starts: np.ndarray,
) -> None:
    """List the bucket of each n-gram of each text. Character n-grams stay within a word and its spaces."""
    count = 0
    for text in range(len(ends) - 1):
        end = ends[text + 1]
        for first in range(ends[text], end):
            state = _SEED
            for last in range(first, min(first + longest, end)):
                state = _mixed(state, letters[last])
                if last - first + 1 >= shortest:
                    hashes[count] = _bucket(state)
                    count += 1
                if letters[last] == _SPACE and last > first:
                    break
        word, previous = _SEED, _SEED
        for at in range(ends[text], end - 1 if words else 0):
            letter, following = letters[at], letters[at + 1]
            if not _is_in_word(letter):
                continue
            word = _mixed(word, letter)
            if _is_own_word(letter) or _is_own_word(following) or not _is_in_word(following):
                hashes[count] = BUCKETS // 2 + _bucket(word)
                hashes[count + 1] = BUCKETS // 2 + _bucket(_mixed(previous * _MULTIPLIER, word))
                count += 1 if previous == _SEED else 2
                word, previous = _SEED, word
        starts[text + 1] = count


@kernel
def _weigh(
    counts: np.ndarray,
    buckets: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    idf: np.ndarray,
    out_values: np.ndarray,
    out_columns: np.ndarray,
    out_starts: np.ndarray,
) -> None:
    """Turn counts into (1 + log count) x idf, and give characters and words equal shares of a unit length."""
    size = 0
    for row in range(len(starts) - 1):
        of_characters, of_words, unknown = 0.0, 0.0, 0.0
        for at in range(starts[row], starts[row + 1]):
            counts[at] = (1 + np.log(counts[at])) * idf[columns[buckets[at]]]
            if buckets[at] < BUCKETS // 2:
                of_characters += counts[at] ** 2
            else:
                of_words += counts[at] ** 2
        parts = 2 if of_characters and of_words else 1
        for at in range(starts[row], starts[row + 1]):
            value = counts[at] / np.sqrt(parts * (of_characters if buckets[at] < BUCKETS // 2 else of_words))
            if columns[buckets[at]]:
                out_values[size], out_columns[size] = value, columns[buckets[at]] - 1
                size += 1
            else:
                unknown += value**2
        if unknown:
            out_values[size], out_columns[size] = np.sqrt(unknown), len(idf) - 1
            size += 1
        out_starts[row + 1] = size
