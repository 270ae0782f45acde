"""Vector operations that Numba kernels call like functions, and that compile inline on any CPU.

A kernel leaves out the first parameter, `code`. An array is passed as its address, so it must be contiguous.
A score is a filter's float32 estimate of a distance, and a hit is a row whose score is within the threshold.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearkin.simd.emit import F32, F64, I32, I64, Code, Value, Variable
from nearkin.simd.isa import runnable
from nearkin.simd.networks import (
    LANES,
    copy_chosen,
    each_set_bit,
    insert_lanes,
    insert_one,
    lane_flags,
    lowest_set_bit,
    sort_lanes,
)

INFINITY_BITS = 0x7F800000  # of a float32. Scores are never negative, so their bits sort as they do.
MOST_POSITIONS = 1 << 13  # `lane_minima` keeps a position in the low bits of its score
_FEW_HITS = 7  # up to this many are inserted faster one by one than through a sorting network


def _values(context: Any, builder: Any, argument_types: Any, raws: Any) -> list[Value]:
    """Convert a kernel's arguments: an array becomes its address, and an integer an int64."""
    code, values = Code(builder), []
    for numba_type, raw in zip(argument_types, raws, strict=True):
        if isinstance(numba_type, types.Array):
            raw = builder.ptrtoint(context.make_array(numba_type)(context, builder, raw).data, I64)
        elif isinstance(numba_type, types.Integer):
            raw = context.cast(builder, raw, numba_type, types.int64)
        values.append(Value(code, raw))
    return values


def _intrinsic(result: Any) -> Callable[[Callable[..., Value | None]], Any]:
    """Turn a function that writes code into a Numba intrinsic, whose return type is `result`."""

    def decorate(write: Callable[..., Value | None]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            raws = cgutils.unpack_tuple(builder, arguments[0])
            values = _values(context, builder, signature.args[0], raws)
            returned = write(values[0].code, *values)
            return context.get_dummy_value() if returned is None else returned.raw

        def declare(typing_context: Any, *argument_types: Any) -> Any:
            return result(types.StarArgTuple.from_types(argument_types)), lower

        declare.__name__, declare.__doc__ = write.__name__, write.__doc__
        return intrinsic(declare)

    return decorate


@_intrinsic(types.int64)
def call(code: Code, address: Value, *arguments: Value) -> Value:
    """Call the compiled routine at `address`."""
    function = code.builder.inttoptr(address.raw, ir.FunctionType(I64, [I64] * len(arguments)).as_pointer())
    return Value(code, code.builder.call(function, [argument.raw for argument in arguments]))


@_intrinsic(types.int64)
def address_of(code: Code, array: Value) -> Value:
    return array


@_intrinsic(types.int32)
def int32_at(code: Code, address: Value, index: Value) -> Value:
    return code.load(address, I32, at=index)


@_intrinsic(types.int64)
def int64_at(code: Code, address: Value, index: Value) -> Value:
    return code.load(address, I64, at=index)


@_intrinsic(types.none)
def prefetch(code: Code, address: Value) -> None:
    code.prefetch(address)


@_intrinsic(types.int64)
def lowest_bit(code: Code, mask: Value) -> Value:
    return lowest_set_bit(mask)


@_intrinsic(types.float32)
def float_from_bits(code: Code, bits: Value) -> Value:
    return bits.to(I32).view(F32)


@_intrinsic(types.int64)
def bits_of_float(code: Code, value: Value) -> Value:
    return value.view(I32).to(I64)


@_intrinsic(types.float64)
def double_from_bits(code: Code, bits: Value) -> Value:
    return bits.view(F64)


def _copy_chosen(code: Code, sources: list[Value], targets: list[Value], mask: Value, lanes: Value) -> Value:
    return copy_chosen(code, sources, targets, mask, lanes, compress="avx512" in runnable())


@_intrinsic(types.int64)
def take_hits(
    code: Code,
    scores: Value,
    rows: Value,
    mask: Value,
    lanes: Value,
    lowest: Value,
    size: Value,
    *targets: Value,
) -> Value:
    """Copy the scores and rows that `mask` selects to the two `targets`, and return their number.

    The scores are also inserted into `lowest`, the sorted list of the `size` best so far, unless their row
    number is negative. `size` is a multiple of LANES.
    """
    count = mask.apply("ctpop")
    with code.when(count <= _FEW_HITS):
        copied = Variable(code.constant(0))
        with each_set_bit(mask) as lane:
            score, row = (code.load(source, I32, at=lane) for source in (scores, rows))
            for target, value in zip(targets, (score, row), strict=True):
                code.store(target, value, copied.get())
            copied.set(copied.get() + 1)
            insert_one(lowest, size, (row >= 0).select(score, INFINITY_BITS))
    with code.when(count > _FEW_HITS):
        _copy_chosen(code, [scores, rows], list(targets), mask, lanes)
        with code.when(size > 0), code.loop(lanes, 2 * LANES) as first:
            pair = []
            for at in (first, first + LANES):
                wanted = lane_flags(mask >> at) & (code.load(rows, I32, LANES, at) >= 0)
                pair.append(sort_lanes(wanted.select(code.load(scores, I32, LANES, at), INFINITY_BITS)))
            for ascending in pair:
                insert_lanes(lowest, size, ascending)
    return count


@_intrinsic(types.int64)
def list_bits(code: Code, mask: Value, first: Value, out: Value) -> Value:
    """Write `first` plus the position of each set bit, and return their number. `out` needs 32 places."""
    positions = code.spill(code.lane_numbers(2 * LANES) + first.to(I32))
    return _copy_chosen(code, [positions], [out], mask, code.constant(2 * LANES))


def _passing(scores: Value, lanes: int, at: Value | int, count: Value, threshold: Value) -> Value:
    code = scores.code
    passing = (code.load(scores, F32, lanes, at) <= threshold) & (
        code.lane_numbers(lanes) < (count - at).to(I32)
    )
    return passing.bitmask()


@_intrinsic(types.int64)
def mask_up_to(code: Code, scores: Value, count: Value, threshold: Value) -> Value:
    """A bit for each of 64 scores: set if it is among the first `count`, and at most `threshold`."""
    return _passing(scores, 64, 0, count, threshold)


@_intrinsic(types.int64)
def keep_up_to(code: Code, scores: Value, rows: Value, count: Value, threshold: Value) -> Value:
    """Move the (score, row) pairs within `threshold` to the front. Returns their number."""
    kept = Variable(code.constant(0))
    with code.loop(count, LANES) as at:
        wanted = _passing(scores, LANES, at, count, threshold)
        sources, targets = ([array + 4 * index for array in (scores, rows)] for index in (at, kept.get()))
        kept.set(kept.get() + _copy_chosen(code, sources, targets, wanted, code.constant(LANES)))
    return kept.get()


@_intrinsic(types.int64)
def take_smallest(code: Code, keys: Value, threshold: Value) -> Value:
    """Remove the smallest of LANES keys and return its lane, or -1 if no score is within `threshold`.

    A key is a float32 score whose last four bits are replaced by its lane.
    """
    old, lane = code.load(keys, I32, LANES), Variable(code.constant(-1))
    with code.when(((old & -LANES).view(F32) <= threshold).bitmask().differs(0)):
        smallest = old.fold(Value.minimum)
        code.store(keys, old.equals(smallest).select(old.like(2**31 - 1), old))  # a NaN's bits
        lane.set(smallest.to(I64) & (LANES - 1))
    return lane.get()


@_intrinsic(types.none)
def lane_minima(code: Code, scores: Value, count: Value, positions: Value) -> None:
    """Find the lowest score in each lane, and write their LANES positions, lowest score first.

    `count` is a multiple of LANES, up to MOST_POSITIONS. Scores within 0.1% of each other may count as equal.
    """
    lowest = Variable(code.constant(2**31 - 1, I32, LANES))
    with code.loop(count, LANES) as at:
        keys = code.load(scores, I32, LANES, at) & -MOST_POSITIONS | at.to(I32)
        lowest.set(lowest.get().minimum(keys))
    code.store(positions, sort_lanes(lowest.get() | code.lane_numbers(LANES)) & (MOST_POSITIONS - 1))


@_intrinsic(types.float32)
def kth_lane_minimum(code: Code, scores: Value, rows: Value, count: Value, k: Value) -> Value:
    """Deal scores into 64 lanes, and give the k-th lowest of the lanes' minima, for a k of up to 64.

    It passes over the scores whose row number is negative, and those after the last whole 64.
    """
    firsts = range(0, 64, LANES)
    minima = [Variable(code.constant(INFINITY_BITS, I32, LANES)) for _ in firsts]
    with code.loop(count & -64, 64) as at:
        for first, lowest in zip(firsts, minima, strict=True):
            bits, wanted = (
                code.load(scores, I32, LANES, at + first),
                code.load(rows, I32, LANES, at + first) >= 0,
            )
            lowest.set(lowest.get().minimum(wanted.select(bits, INFINITY_BITS)))
    ascending = code.spill(code.constant(INFINITY_BITS, I32, 64))
    for lowest in minima:
        insert_lanes(ascending, (k + (LANES - 1)) & -LANES, sort_lanes(lowest.get()))
    return code.load(ascending, F32, at=k - 1)


@_intrinsic(types.none)
def sort_run(code: Code, keys: Value, rows: Value, count: Value) -> None:
    """Sort up to LANES (key, row) pairs in place, by counting for each how many are smaller."""
    used = code.lane_numbers(LANES) < count.to(I32)
    all_keys, all_rows = (code.load(address, I64, LANES, mask=used) for address in (keys, rows))
    ranks = Variable(code.constant(0, I32, LANES))
    with code.loop(count) as at:
        key, row = code.load(keys, I64, at=at), code.load(rows, I64, at=at)
        later = (all_keys > key) | (all_keys.equals(key) & (all_rows > row))
        ranks.set(ranks.get() - later.to(I32))
    spilled = [code.spill(vector) for vector in (ranks.get(), all_keys, all_rows)]
    with code.loop(count) as at:
        rank = code.load(spilled[0], I32, at=at).to(I64)
        for target, source in zip((keys, rows), spilled[1:], strict=True):
            code.store(target, code.load(source, I64, at=at), rank)
