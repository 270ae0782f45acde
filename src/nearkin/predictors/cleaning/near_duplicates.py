"""Finds records that were entered twice, perhaps with typing errors.

As in Fellegi and Sunter's record linkage, a pair's *match weight* sums how rare each of its agreements is.
Its *mismatch* is how far that falls short of an equal row's. Columns depend on each other, so unrelated rows
match well too. A pair is therefore judged by a ratio test: its mismatch over that of a *rival*, which is a
farther neighbour of the same row. The false discovery rate sets the threshold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearkin.predictors.predictor import Predictor
from nearkin.predictors.similarity.encoder import SimilarityEncoder
from nearkin.predictors.similarity.measures import as_numbers
from nearkin.predictors.similarity.texts import Texts
from nearkin.search import build_index
from nearkin.tables.columns import DATE, NUMBER, is_missing, kind_of
from nearkin.tables.duplicates import number_values

Weigher = Callable[[np.ndarray, np.ndarray], np.ndarray]  # what a column adds to the weights of pairs of rows

_NEIGHBORS, _SORTINGS, _SORT_KEYS = 20, 20, 4
_RIVAL = 6  # a row's match of this rank is taken to be unrelated
_FALSE_DISCOVERIES = 0.01
_LEAST_MISMATCH = 1.0  # of equal rows, in nats as all weights are: equality is evidence, but no proof
_LEAST_AGREEMENT = 0.5  # below it, rows share something, such as a customer, but are separate records
_MOSTLY_DISTINCT, _MANY_SIZES = 0.85, 5
_LEAST_GROWTH = 0.01  # keeps the dimension finite where all matches tie
_LETTER_WEIGHT = np.log(2)  # one bit, about the entropy of a letter in prose
_MOST_SPARSE_ROWS, _PROJECTED_AXES = 10_000, 192
_BATCH_PAIRS = 100_000


class Duplicates(NamedTuple):
    """Each array has an entry for each row."""

    clusters: np.ndarray  # numbered from 0, the surest first. -1 for a row that is alone
    partners: np.ndarray  # the row of its cluster that it matches best
    agreements: np.ndarray  # with that row: their match weight, over that of equal rows


def find_near_duplicates(similarity: Predictor, ids: np.ndarray | None = None) -> Duplicates:
    """Cluster the rows of an `AutoNeighbors` model.

    `ids` numbers the rows' ids. Equal rows with one id are duplicates however common their values.
    """
    encoder, size = similarity.encoder, similarity.size
    assert isinstance(encoder, SimilarityEncoder)
    codes = np.array([number_values(it) for it in encoder.table.columns])
    # Equal rows are searched for once, and are not each other's rivals.
    originals, rows = _first_equal(codes), np.arange(size)
    # Copies must not make their own values look common, unless repeating is what this table's rows do.
    is_original = originals == rows
    weighers = _weighers(encoder, codes, is_original | (is_original.mean() < _MOSTLY_DISTINCT))
    first, second = _candidates(similarity, codes, originals)
    weights = _match_weights(weighers, first, second)
    full = _match_weights(weighers, rows, rows)
    rivals, dimension = _rivals(first, second, weights, full)

    namesakes = rows if ids is None else _first_equal(np.array([originals, ids]))
    copies, repeats = np.flatnonzero(originals != rows), np.flatnonzero(namesakes != rows)
    first = np.concatenate([namesakes[repeats], originals[copies], first])
    second = np.concatenate([repeats, copies, second])
    weights = np.concatenate([full[repeats], full[copies], weights])
    agreements = weights / np.maximum(full[first], full[second]).clip(min=np.finfo(float).tiny)
    ends = np.array([first, second])
    own, rival = _mismatch(full[ends], weights), rivals[originals[ends]]
    ratios, leads = (own / rival).max(axis=0), (rival - own).min(axis=0)
    # How many rows match so well by chance: among the neighbours, or even if columns were independent.
    by_chance = np.maximum(np.log(_RIVAL - 1) + dimension * np.log(ratios), np.log(size) - weights)
    by_chance[(agreements < _LEAST_AGREEMENT) | (leads < _least_lead(originals))] = np.inf
    by_chance[: len(repeats)] = -np.inf
    linked = _discoveries(first, second, by_chance, size)
    return _clusters(first[linked], second[linked], agreements[linked], size)


def _first_equal(codes: np.ndarray) -> np.ndarray:
    """For each row, the first that equals it. `codes` is (columns, rows)."""
    _, firsts, groups = np.unique(codes.T, axis=0, return_index=True, return_inverse=True)
    return firsts[groups]


def _candidates(similarity: Predictor, codes: np.ndarray, originals: np.ndarray) -> list[np.ndarray]:
    """Pair each distinct row with its nearest rows, and with the next one when sorted by each column.

    The second finds a copy that one wild cell has carried far away.
    """
    random, size, distinct = np.random.default_rng(0), len(originals), np.unique(originals)
    if len(distinct) < 2:
        return [distinct[:0], distinct[:0]]
    points = similarity.index.rows[distinct]
    if sparse.issparse(points) and len(distinct) > _MOST_SPARSE_ROWS:  # a random projection is far quicker
        points = points.astype(np.float32) @ random.standard_normal((points.shape[1], _PROJECTED_AXES), "f")
    index = build_index(points, similarity.index.metric, similarity.threads)
    near = index.nearest_others(min(_NEIGHBORS, len(distinct) - 1), similarity.threads).rows
    keys = codes[np.argsort(-codes.max(axis=1), kind="stable")[:_SORTINGS]][:, distinct]
    orders = [distinct[np.lexsort([*keys[random.permutation(len(keys))[:_SORT_KEYS]], key])] for key in keys]
    first = np.concatenate([distinct.repeat(near.shape[1]), *(it[:-1] for it in orders)])
    second = np.concatenate([distinct[near.ravel()], *(it[1:] for it in orders)])
    pairs = np.sort(np.minimum(first, second) * size + np.maximum(first, second))
    return list(np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], size))


def _weighers(encoder: SimilarityEncoder, codes: np.ndarray, is_counted: np.ndarray) -> list[Weigher]:
    table = encoder.table
    texts = [it for it in encoder.measures if isinstance(it, Texts)]
    ngrams = {at: part for it in texts for at, part in zip(it.columns, it.parts(table), strict=True)}
    weighers = []
    for at, (column, numbers) in enumerate(zip(table.columns, codes, strict=True)):
        rarities = _rarities(numbers, ~is_missing(column), is_counted)
        if at in ngrams:
            weighers.append(_by_spelling(column, numbers, rarities, ngrams[at]))
        elif kind_of(column) in (NUMBER, DATE):
            weighers.append(_by_closeness(column, numbers, rarities))
        else:
            weighers.append(_by_equality(numbers, rarities))
    return weighers


def _rarities(codes: np.ndarray, present: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
    """The weight of agreeing with each cell: -log of the share of rows that have its value. 0 if missing."""
    counts = np.bincount(codes, present & is_counted)
    total = max(counts.sum(), 2)
    # For a value that no third row has, the column's rate of repeats says more than the value's count.
    counts[counts <= 2] = np.clip(counts @ (counts - 1) / total, 2 / total, 2)
    return np.log(total / counts[codes]) * present


def _by_equality(codes: np.ndarray, rarities: np.ndarray) -> Weigher:
    return lambda first, second: rarities[first] * (codes[first] == codes[second])


def _by_closeness(column: np.ndarray, codes: np.ndarray, rarities: np.ndarray) -> Weigher:
    """Unequal numbers weigh -log of the share of rows from the one to the other."""
    counts = np.bincount(codes)
    ends = np.where(np.isnan(as_numbers(column)), np.nan, counts.cumsum()[codes])
    starts, total = ends - counts[codes], np.count_nonzero(ends > 0)

    def weigh(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        between = np.maximum(ends[first] - starts[second], ends[second] - starts[first])
        return np.where(codes[first] == codes[second], rarities[first], np.fmax(np.log(total / between), 0))

    return weigh


def _by_spelling(
    column: np.ndarray, codes: np.ndarray, rarities: np.ndarray, ngrams: sparse.csr_array
) -> Weigher:
    """The cosine of two texts gives them a part of the weight. A long text is rarer than counts can show."""
    letters = np.array([len(it or "") for it in column.tolist()]) * (np.bincount(codes)[codes] < _RIVAL)
    by_length = np.minimum(_LETTER_WEIGHT * letters, 4 * np.log(len(column)))
    rarities = np.maximum(rarities, by_length)
    units = sparse.diags_array(ngrams.power(2).sum(axis=1) ** -0.5) @ ngrams

    def weigh(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        cosines = np.where(codes[first] == codes[second], 1, (units[first] * units[second]).sum(axis=1))
        return np.minimum(rarities[first], rarities[second]) * cosines.clip(max=1)

    return weigh


def _match_weights(weighers: list[Weigher], first: np.ndarray, second: np.ndarray) -> np.ndarray:
    weights = np.zeros(len(first))
    for start in range(0, len(first), _BATCH_PAIRS):
        some = slice(start, start + _BATCH_PAIRS)
        weights[some] = sum(weigh(first[some], second[some]) for weigh in weighers)
    return weights


def _mismatch(full: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.maximum(full - weights, 0) + _LEAST_MISMATCH


def _rivals(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray, full: np.ndarray
) -> tuple[np.ndarray, float]:
    """Give each row's mismatch with its rival, and the intrinsic dimension.

    The number of unrelated rows within a mismatch grows as that power of it. Best matches may be duplicates,
    so the dimension is estimated from the second best.
    """
    owners, weights = np.append(first, second), np.tile(weights, 2)
    weights, counts = weights[np.lexsort([-weights, owners])], np.bincount(owners, minlength=len(full))
    starts = counts.cumsum() - counts
    ranked = np.append(weights, 0)  # the last is for rows with too few matches
    runners_up, rivals = (
        _mismatch(full, ranked[np.where(counts >= rank, starts + rank - 1, -1)]) for rank in (2, _RIVAL)
    )
    growth = np.log(rivals / runners_up)[counts > 0].sum() / max(np.count_nonzero(counts), 1)
    return rivals, sum(1 / rank for rank in range(2, _RIVAL)) / max(growth, _LEAST_GROWTH)


def _least_lead(originals: np.ndarray) -> float:
    """How much better than the rival a duplicate must match, since ratios mislead among few distinct values.

    Equal rows in groups of many sizes are a sign of chance, which only a long lead outweighs.
    """
    is_chance = np.count_nonzero(np.unique(np.bincount(originals))) >= _MANY_SIZES
    return float(3 * np.log(len(originals)) if is_chance else -np.log(_FALSE_DISCOVERIES))


def _discoveries(first: np.ndarray, second: np.ndarray, by_chance: np.ndarray, size: int) -> np.ndarray:
    """The pairs that pass Benjamini and Hochberg's procedure, the surest first. `by_chance` is a log."""
    best = np.full(size, np.inf)
    np.minimum.at(best, np.append(first, second), np.tile(by_chance, 2))
    best.sort()
    threshold = best[best <= np.log(_FALSE_DISCOVERIES * np.arange(1, size + 1) / size)].max(initial=-np.inf)
    linked = np.flatnonzero(by_chance <= threshold)
    return linked[np.argsort(by_chance[linked], kind="stable")]


def _clusters(first: np.ndarray, second: np.ndarray, agreements: np.ndarray, size: int) -> Duplicates:
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), (size, size))
    components = connected_components(graph, directed=False)[1]
    numbers, surest_first = np.full(size, -1), list(dict.fromkeys(components[first].tolist()))
    numbers[surest_first] = np.arange(len(surest_first))
    found = Duplicates(numbers[components], np.full(size, -1), np.full(size, np.nan))
    ends = np.column_stack([first, second])
    rows, at = np.unique(ends, return_index=True)  # each row's first pair is its surest
    found.partners[rows], found.agreements[rows] = ends[:, ::-1].ravel()[at], agreements[at // 2]
    return found
