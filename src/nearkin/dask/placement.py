"""Shares the training rows out evenly among the workers, moving as few as it can."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

_LARGEST_SHARD = 1 << 30
_SHARDS_IN_MEMORY = 32  # building a shard takes three times its size, and spilling must be able to make room
_SMALL = 4 << 20  # bytes that travel with the queries sooner than the scheduler could place them
_COPIED = 32 << 20  # bytes that each worker indexes sooner than the lists of shares could merge
_WIDEST_COPIED = 8  # columns. With so few, a search of all rows takes hardly longer than one of a share.
_SLACK = 0.02  # of a share: a smaller surplus is not worth moving


class Piece(NamedTuple):
    """Some rows of one training block."""

    part: int
    start: int
    stop: int


def plan_shards(
    sizes: Sequence[int], holders: Sequence[str], workers: Mapping[str, Any], row_bytes: float
) -> list[tuple[str, list[Piece]]]:
    """Give each shard's worker, and its pieces in the order of the rows.

    Shards are few and large, since each costs every query a list. Each thread of a worker gets as many.
    """
    threads = sum(worker["nthreads"] for worker in workers.values())
    shares = {name: math.ceil(sum(sizes) * worker["nthreads"] / threads) for name, worker in workers.items()}
    held: dict[str, list[Piece]] = {name: [] for name in workers}
    surplus: list[Piece] = []
    for part, (size, holder) in enumerate(zip(sizes, holders, strict=True)):
        held.get(holder, surplus).append(Piece(part, 0, size))
    for name, pieces in held.items():
        if _rows(pieces) > shares[name] * (1 + _SLACK):
            held[name] = _take(pieces, shares[name])
            surplus += pieces
    shards = []
    for name, pieces in held.items():
        pieces = sorted(pieces + _take(surplus, shares[name] - _rows(pieces)))
        rounds = math.ceil(
            _rows(pieces) * row_bytes / _largest_shard(workers[name]) / workers[name]["nthreads"]
        )
        for left in range(rounds * workers[name]["nthreads"], 0, -1):
            if pieces:
                shards.append((name, _take(pieces, math.ceil(_rows(pieces) / left))))
    return shards


def indexed_bytes(rows: Any, scale: str) -> Any:
    """Scaled rows are float64, whatever they were."""
    return rows.nbytes if scale == "none" else 8 * rows.size


def is_small(X: Any, y: Any, scale: str) -> bool:
    """Whether the rows, with their numbers and targets, are known to be few enough for the client."""
    if hasattr(X, "columns"):  # a Dask frame's length is not known
        return False
    return indexed_bytes(X, scale) + 8 * X.shape[0] * (1 + math.prod(np.shape(y)[1:])) <= _SMALL


def is_worth_copying(width: int, nbytes: int, workers: Mapping[str, Any]) -> bool:
    """Whether every worker should hold all rows, so that a query visits only one."""
    fits = all(nbytes <= _largest_shard(worker) for worker in workers.values())
    return fits and (width <= _WIDEST_COPIED or nbytes <= _COPIED)


def _largest_shard(worker: Mapping[str, Any]) -> float:
    return min(_LARGEST_SHARD, (worker["memory_limit"] or math.inf) / _SHARDS_IN_MEMORY)


def _rows(pieces: list[Piece]) -> int:
    return sum(piece.stop - piece.start for piece in pieces)


def _take(pieces: list[Piece], count: int) -> list[Piece]:
    """Remove up to `count` rows from the front of `pieces`."""
    taken = []
    while pieces and count > 0:
        piece = pieces.pop(0)
        if piece.stop - piece.start > count:
            pieces.insert(0, piece._replace(start=piece.start + count))
            piece = piece._replace(stop=piece.start + count)
        taken.append(piece)
        count -= piece.stop - piece.start
    return taken
