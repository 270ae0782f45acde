"""The instruction sets that tiles are generated for, and the choice among them.

They differ in their vector registers, and in the instructions that accumulate dot products (for Euclidean
distances) or absolute differences (for Manhattan distances) of quantized values.
"""

import functools
import operator
import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from nearkin.runtime.cpu import cpu_features
from nearkin.simd.emit import I8, I16, I32, Value


@dataclass(frozen=True)
class IntegerStep:
    """One accumulation in a tile's inner loop.

    `add(total, rows, query)` compares `group` values of each row with as many of the query, and adds the
    result to that row's lane of `total`.
    """

    add: Callable[[Value, Value, Value], Value]
    group: int
    total_bits: int = 32
    query_dtype: str = "uint8"
    row_dtype: str = "uint8"
    flip: int = 0  # for a dot product, a query's value v is stored as flip - v, which fits `query_dtype`


@dataclass(frozen=True)
class InstructionSet:
    """What the tile generator needs to know of a kind of CPU."""

    name: str
    features: tuple[str, ...]  # that the CPU must have, by LLVM's names
    vector_bits: int
    # A tile holds tile_queries x tile_vectors accumulators, which leaves registers for the rows and a query.
    tile_queries: int
    tile_vectors: int
    product: IntegerStep  # dot product of 8-bit values
    short_product: IntegerStep  # dot product of 16-bit values
    difference: IntegerStep  # sum of absolute differences of 8-bit values


def _sum_groups(terms: Value, group: int) -> Value:
    return functools.reduce(operator.add, (terms[first::group] for first in range(group)))


def _byte_differences(rows: Value, query: Value) -> Value:
    return rows.apply("umax", query) - rows.apply("umin", query)


def _portable_product(total: Value, rows: Value, query: Value) -> Value:
    return total + _sum_groups(rows.to(I32, signed=rows.element == I16) * query.to(I32), 2)


def _portable_difference(total: Value, rows: Value, query: Value) -> Value:
    differences = _byte_differences(rows, query).view(I32)
    pairs = (differences & 0x00FF00FF) + ((differences >> 8) & 0x00FF00FF)
    return total + (pairs & 0xFFFF) + (pairs >> 16)


def _unequal_bits(total: Value, rows: Value, query: Value) -> Value:
    return total + (rows ^ query).view(I32).apply("ctpop")


def _vnni_products(bits: int) -> tuple[IntegerStep, IntegerStep]:
    def add(total: Value, rows: Value, query: Value) -> Value:
        # Older LLVMs declare the operands as int32; newer ones upgrade that form as they parse it.
        name = f"llvm.x86.avx512.{'vpdpbusd' if rows.element == I8 else 'vpdpwssd'}.{bits}"
        return total.code.call(name, total.raw.type, total, rows.view(I32), query.view(I32))

    return IntegerStep(add, 4, query_dtype="int8", flip=127), _for_int16_rows(
        IntegerStep(add, 2, query_dtype="int16")
    )


def _x86_product(name: str) -> IntegerStep:
    # On 16-bit values, because the byte form (vpmaddubsw) saturates.
    def add(total: Value, rows: Value, query: Value) -> Value:
        return total + total.code.call(name, total.raw.type, rows.to(I16, signed=False), query)

    return IntegerStep(add, group=2, query_dtype="int16")


def _x86_difference(name: str) -> IntegerStep:
    def add(total: Value, rows: Value, query: Value) -> Value:
        return total + total.code.call(name, total.raw.type, rows, query)

    return IntegerStep(add, group=8, total_bits=64)


def _arm_product(total: Value, rows: Value, query: Value) -> Value:
    return total.code.call("llvm.aarch64.neon.udot.v4i32.v16i8", total.raw.type, total, rows, query)


def _arm_difference(total: Value, rows: Value, query: Value) -> Value:
    return _arm_product(total, _byte_differences(rows, query), total.code.constant(1, I8, rows.lanes))


def _for_int16_rows(step: IntegerStep) -> IntegerStep:
    return replace(step, row_dtype="int16")


def _avx512(
    name: str, features: tuple[str, ...], product: IntegerStep, shorts: IntegerStep
) -> InstructionSet:
    features = ("avx512f", "avx512bw", "avx512dq", "avx512vl", *features)
    return InstructionSet(
        name, features, 512, 6, 4, product, shorts, _x86_difference("llvm.x86.avx512.psad.bw.512")
    )


def _avx2(name: str, features: tuple[str, ...], product: IntegerStep, shorts: IntegerStep) -> InstructionSet:
    return InstructionSet(
        name, ("avx2", *features), 256, 6, 2, product, shorts, _x86_difference("llvm.x86.avx2.psad.bw")
    )


_PAIRS_512, _PAIRS_256 = _x86_product("llvm.x86.avx512.pmaddw.d.512"), _x86_product("llvm.x86.avx2.pmadd.wd")
_PAIRS = IntegerStep(_portable_product, 2, query_dtype="int16")
_ARM_STEPS = IntegerStep(_arm_product, 4, flip=255), _for_int16_rows(_PAIRS), IntegerStep(_arm_difference, 4)
UNEQUAL_BITS = IntegerStep(_unequal_bits, 4)  # Hamming distance: LLVM picks the CPU's best population count

# Fastest first.
INSTRUCTION_SETS = {
    isa.name: isa
    for isa in (
        _avx512("avx512-vnni", ("avx512vnni",), *_vnni_products(512)),
        _avx512("avx512", (), _PAIRS_512, _for_int16_rows(_PAIRS_512)),
        _avx2("avx2-vnni", ("avxvnni",), *_vnni_products(256)),
        _avx2("avx2", (), _PAIRS_256, _for_int16_rows(_PAIRS_256)),
        InstructionSet("arm", ("neon", "dotprod"), 128, 6, 4, *_ARM_STEPS),
        InstructionSet(
            "portable", (), 128, 4, 2, _PAIRS, _for_int16_rows(_PAIRS), IntegerStep(_portable_difference, 4)
        ),
    )
}


@functools.cache
def runnable() -> dict[str, InstructionSet]:
    """The instruction sets that this CPU supports, fastest first."""
    present = {feature[1:] for feature in cpu_features().split(",") if feature.startswith("+")}
    return {name: isa for name, isa in INSTRUCTION_SETS.items() if present.issuperset(isa.features)}


@functools.cache
def chosen() -> InstructionSet:
    """The fastest set that this CPU runs, or the one that NEARKIN_SIMD names."""
    name = os.environ.get("NEARKIN_SIMD") or next(iter(runnable()))
    if name not in runnable():
        raise ValueError(f"NEARKIN_SIMD is {name!r}, but this CPU runs only {', '.join(runnable())}.")
    return runnable()[name]
