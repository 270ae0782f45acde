"""The image distortion model (Keysers et al., 2007), a distance that tolerates small deformations.

Each 3 x 3 patch of the query's gradients is matched with the best patch nearby in the other image, and a
longer shift costs more. The distance sums these costs. All arithmetic is on integers, so every CPU agrees.

An image's gradients are two planes of int8, horizontal and vertical, with zeros around each.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from nearkin.runtime.threads import run_tasks, spans
from nearkin.simd.emit import I8, I16, I32, I64, Code, Value, Variable
from nearkin.simd.routine import aligned_empty, compiled

SIDE = 28
STRONGEST = 42  # the longest gradient, such that the squared differences of a patch fit 16 bits
STIFFNESS = 8  # a match that is shifted by s pixels costs (STIFFNESS + s²) times its squared difference
LONGEST_SHIFT_SQUARED = 10

_TASK_PAIRS = 2048  # a few milliseconds
_LANES = 32  # a row with its margins is one vector
_MARGIN = (_LANES - SIDE) // 2
_BLANK_ROWS = 5  # above and below, for the longest shift and the patch's own rim
_PLANE = (SIDE + _BLANK_ROWS) * _LANES
_FIRST = _BLANK_ROWS * _LANES  # the offset of the first row of pixels
SIZE = 2 * _PLANE + _FIRST  # of one image's gradients


def blank_gradients(count: int) -> np.ndarray:
    """Allocate zeroed gradients for some images."""
    gradients = aligned_empty((count, SIZE), np.int8)
    gradients[:] = 0
    return gradients


def gradient_offset(part: Any, row: Any, column: Any) -> Any:
    """Where a pixel's horizontal (part 0) or vertical (part 1) gradient lies in an image's gradients."""
    return row * _LANES + column + (part * _PLANE + _FIRST + _MARGIN)


def distortions(queries: np.ndarray, gradients: np.ndarray, rows: np.ndarray, threads: int = 1) -> np.ndarray:
    """The cost of matching each query with each of its `rows`, a (queries, candidates) array."""
    costs = np.empty(rows.shape, np.int64)

    def work(span: slice) -> None:
        costs[span] = _match(queries[span], gradients, rows[span])[0]

    run_tasks(work, spans(len(rows), _TASK_PAIRS // rows.shape[1] + 1), threads)
    return costs


def distortion_map(query: np.ndarray, row: np.ndarray) -> np.ndarray:
    """What each pixel of one query adds to its cost."""
    return _match(query[None], row[None], np.zeros((1, 1), np.int64))[1][:, _MARGIN : _MARGIN + SIDE]


def _match(queries: np.ndarray, gradients: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    costs, by_pixel = np.empty(rows.shape, np.int64), aligned_empty((SIDE, _LANES), np.int32)
    scratch = aligned_empty((2, SIZE), np.int16)
    compiled(_Matcher())(
        queries, gradients, np.ascontiguousarray(rows), *rows.shape, scratch, by_pixel, costs
    )
    return costs, by_pixel


def _rings() -> dict[int, list[int]]:
    """The shifts, as offsets in a plane, by their squared length."""
    rings: dict[int, list[int]] = {}
    for down, across in product(range(-3, 4), repeat=2):
        if (squared := down**2 + across**2) <= LONGEST_SHIFT_SQUARED:
            rings.setdefault(squared, []).append(down * _LANES + across)
    return dict(sorted(rings.items()))


@dataclass(frozen=True)
class _Matcher:
    """Computes each query's cost with each of its candidates. `by_pixel` keeps the last pair's map."""

    def write(
        self,
        code: Code,
        queries: Value,
        gradients: Value,
        rows: Value,
        count: Value,
        candidates: Value,
        scratch: Value,
        by_pixel: Value,
        costs: Value,
    ) -> None:
        query, row = scratch, scratch + 2 * SIZE
        with code.loop(count) as number:
            _widen(code, queries + number * SIZE, query, queries)
            with code.loop(candidates) as candidate:
                pair = number * candidates + candidate
                following = code.load(rows, I64, at=(pair + 1).minimum(count * candidates - 1))
                _widen(
                    code, gradients + code.load(rows, I64, at=pair) * SIZE, row, gradients + following * SIZE
                )
                for squared, shifts in _rings().items():
                    _match_ring(code, query, row, shifts, squared, by_pixel)
                code.store(costs, _total(code, by_pixel), pair)


def _widen(code: Code, source: Value, target: Value, upcoming: Value) -> None:
    """Copy an image's gradients from int8 to int16, and prefetch the next image's."""
    with code.loop(code.constant(SIZE), _LANES) as at:
        code.prefetch(upcoming + at)
        code.store(target, code.load(source, I8, _LANES, at).to(I16), at)


def _match_ring(
    code: Code, query: Value, row: Value, shifts: list[int], squared: int, by_pixel: Value
) -> None:
    """Lower each pixel's cost in `by_pixel` to its best match among the shifts of one length.

    It goes down the image once, and keeps the last two rows' squared differences for each shift in registers.
    """

    def squared_differences(at: Value) -> list[Value]:
        query_planes = [code.load(query, I16, _LANES, at + plane) for plane in (0, _PLANE)]
        pairs = [
            [
                values - code.load(row, I16, _LANES, at + (plane + shift))
                for values, plane in zip(query_planes, (0, _PLANE), strict=True)
            ]
            for shift in shifts
        ]
        return [across * across + down * down for across, down in pairs]

    above = [Variable(difference) for difference in squared_differences(code.constant(_FIRST - _LANES))]
    level = [Variable(difference) for difference in squared_differences(code.constant(_FIRST))]
    left, right = [0, *range(_LANES - 1)], [*range(1, _LANES), _LANES - 1]
    with code.loop(code.constant(SIDE * _LANES), _LANES) as at:
        best = None
        for upper, middle, lower in zip(
            above, level, squared_differences(at + (_FIRST + _LANES)), strict=True
        ):
            column = upper.get() + middle.get() + lower
            patch = column + column.shuffle(left) + column.shuffle(right)
            best = patch if best is None else best.apply("umin", patch)
            upper.set(middle.get())
            middle.set(lower)
        assert best is not None
        cost = best.to(I32, signed=False) * (STIFFNESS + squared)
        code.store(by_pixel, cost.minimum(code.load(by_pixel, I32, _LANES, at)) if squared else cost, at)


def _total(code: Code, by_pixel: Value) -> Value:
    """Sum the pixels' costs, without the margins."""
    total = Variable(code.constant(0, I32, _LANES))
    with code.loop(code.constant(SIDE * _LANES), _LANES) as at:
        total.set(total.get() + code.load(by_pixel, I32, _LANES, at))
    lanes = code.lane_numbers(_LANES)
    return ((lanes >= _MARGIN) & (lanes < _MARGIN + SIDE)).select(total.get(), 0).fold().to(I64)
