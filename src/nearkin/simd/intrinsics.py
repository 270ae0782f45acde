"""Portable vector steps for Numba kernels. Arrays must be contiguous from the given place on."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearkin.simd.emit import F32, F64, I32, I64, Code, Value, Variable

LANES = 16
TAKEN = 2**31 - 1  # as float32 bits this is NaN, which passes no gate


def _values(context: Any, builder: Any, kinds: Any, raws: Any) -> list[Value]:
    """An array becomes its address, and an integer an int64."""
    code, values = Code(builder), []
    for kind, raw in zip(kinds, raws, strict=True):
        if isinstance(kind, types.Array):
            raw = builder.ptrtoint(context.make_array(kind)(context, builder, raw).data, I64)
        elif isinstance(kind, types.Integer):
            raw = context.cast(builder, raw, kind, types.int64)
        values.append(Value(code, raw))
    return values


def _step(result: Any) -> Callable[[Callable[..., Value | None]], Any]:
    """Make a function that writes code callable from a kernel."""

    def decorate(write: Callable[..., Value | None]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            raws = cgutils.unpack_tuple(builder, arguments[0])
            values = _values(context, builder, signature.args[0], raws)
            returned = write(values[0].code, *values)
            return context.get_dummy_value() if returned is None else returned.raw

        def declare(typing_context: Any, *kinds: Any) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), lower

        declare.__name__, declare.__doc__ = write.__name__, write.__doc__
        return intrinsic(declare)

    return decorate


@_step(types.int64)
def call(code: Code, address: Value, *arguments: Value) -> Value:
    """Run a routine."""
    function = code.builder.inttoptr(address.raw, ir.FunctionType(I64, [I64] * len(arguments)).as_pointer())
    return Value(code, code.builder.call(function, [argument.raw for argument in arguments]))


@_step(types.int64)
def address_of(code: Code, array: Value) -> Value:
    return array


@_step(types.none)
def prefetch(code: Code, address: Value) -> None:
    code.prefetch(address)


@_step(types.int64)
def lowest_bit(code: Code, mask: Value) -> Value:
    return code.call("llvm.cttz.i64", I64, mask, code.constant(1, ir.IntType(1)))


@_step(types.float32)
def float_from_bits(code: Code, bits: Value) -> Value:
    return bits.to(I32).view(F32)


@_step(types.int64)
def bits_of_float(code: Code, value: Value) -> Value:
    return value.view(I32).to(I64)


@_step(types.float64)
def double_from_bits(code: Code, bits: Value) -> Value:
    return bits.view(F64)


@_step(types.none)
def insert_sorted(code: Code, ascending: Value, count: Value, score: Value) -> None:
    """Put a score into an ascending float32 list, a multiple of LANES long, whose last one drops out."""
    before = Variable(code.constant(0, F32, LANES))
    with code.loop(count, LANES) as at:
        old = code.load(ascending, F32, LANES, at)
        shifted = before.get().shuffle(range(LANES - 1, 2 * LANES - 1), old)
        code.store(ascending, old.minimum(shifted.maximum(score)), at)
        before.set(old)


@_step(types.int64)
def take_smallest(code: Code, keys: Value) -> Value:
    """Return the smallest of LANES int32 keys, and put TAKEN in its place."""
    old = code.load(keys, I32, LANES)
    smallest = old.fold(Value.minimum)
    code.store(keys, old.equals(smallest).select(old.like(TAKEN), old))
    return smallest.to(I64)


@_step(types.none)
def sort_run(code: Code, keys: Value, rows: Value, count: Value) -> None:
    """Sort up to LANES int64 pairs in place: each goes to the count of those before it."""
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
