"""Writes LLVM vector code with Python's operators.

Nothing is computed here: `a + b` on two `Value`s appends an add instruction to the function that a `Code` is
building. A Python loop therefore unrolls, while `Code.loop` and `Code.when` emit real loops and branches.
A lane is one element of a vector.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()


def element_of(dtype: np.dtype) -> Any:
    """The LLVM type of a NumPy dtype."""
    return {4: F32, 8: F64}[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)


def _shaped(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes) if lanes else element


def _bits(element: Any) -> int:
    return element.width if isinstance(element, ir.IntType) else 32 if element == F32 else 64


def _arithmetic(on_integers: str, on_floats: str = "", swapped: bool = False) -> Callable[..., "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        operands = (self.raw, self.like(other).raw)[:: -1 if swapped else 1]
        if self.is_float:
            return self.wrap(getattr(self.code.builder, on_floats)(*operands, flags=self.code.float_flags))
        return self.wrap(getattr(self.code.builder, on_integers)(*operands))

    return method


def _comparison(symbol: str) -> Callable[..., "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        compare = self.code.builder.fcmp_ordered if self.is_float else self.code.builder.icmp_signed
        return self.wrap(compare(symbol, self.raw, self.like(other).raw))

    return method


class Value:
    """A scalar (no lanes) or a vector. Integers are signed; a scalar on the right is broadcast."""

    def __init__(self, code: "Code", raw: Any) -> None:
        self.code, self.raw = code, raw
        self.lanes: int = raw.type.count if isinstance(raw.type, ir.VectorType) else 0
        self.element = raw.type.element if self.lanes else raw.type
        self.is_float = not isinstance(self.element, ir.IntType)

    __add__, __radd__ = _arithmetic("add", "fadd"), _arithmetic("add", "fadd", swapped=True)
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", swapped=True)
    __mul__, __rmul__ = _arithmetic("mul", "fmul"), _arithmetic("mul", "fmul", swapped=True)
    __truediv__ = _arithmetic("", "fdiv")
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def __abs__(self) -> "Value":
        return self.apply("fabs")

    def __getitem__(self, lanes: int | slice) -> "Value":
        if isinstance(lanes, slice):
            return self.shuffle(range(self.lanes)[lanes])
        return self.wrap(self.code.builder.extract_element(self.raw, I32(lanes)))

    def wrap(self, raw: Any) -> "Value":
        return Value(self.code, raw)

    def like(self, other: Any) -> "Value":
        """Broadcast a Python number or a scalar to this value's number of lanes."""
        if not isinstance(other, Value):
            return self.code.constant(other, self.element, self.lanes)
        return other.splat(self.lanes) if self.lanes and not other.lanes else other

    def splat(self, lanes: int) -> "Value":
        """Repeat a scalar in every lane of a vector."""
        single = ir.Constant(ir.VectorType(self.element, 1), None)
        return self.wrap(self.code.builder.insert_element(single, self.raw, I32(0))).shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], other: "Value | None" = None) -> "Value":
        """Pick lanes; those of `other` are numbered after ours."""
        mask = ir.Constant(ir.VectorType(I32, len(picks)), list(picks))
        return self.wrap(self.code.builder.shuffle_vector(self.raw, (other or self).raw, mask))

    def select(self, if_true: "Value", if_false: Any) -> "Value":
        """Choose lane by lane, as `np.where(self, if_true, if_false)` does."""
        return self.wrap(self.code.builder.select(self.raw, if_true.raw, if_true.like(if_false).raw))

    # Spelled as a comparison, these are one instruction; the IEEE forms add a test for NaN.
    def minimum(self, other: Any) -> "Value":
        return (self < other).select(self, other)

    def maximum(self, other: Any) -> "Value":
        return (self > other).select(self, other)

    def fold(self, combine: Callable[["Value", "Value"], "Value"] = operator.add) -> "Value":
        """Reduce a vector to a scalar, by combining its halves until one lane is left."""
        half = self.lanes // 2
        return combine(self[:half], self[half:]).fold(combine) if half else self[0]

    def to(self, element: Any, signed: bool = True) -> "Value":
        """Convert each lane's value."""
        if element == self.element:
            return self
        widening = _bits(element) > _bits(self.element)
        if isinstance(element, ir.IntType):
            name = "fptosi" if self.is_float else ("sext" if signed else "zext") if widening else "trunc"
        elif self.is_float:
            name = "fpext" if widening else "fptrunc"
        else:
            name = "sitofp" if signed else "uitofp"
        return self.wrap(getattr(self.code.builder, name)(self.raw, _shaped(element, self.lanes)))

    def view(self, element: Any) -> "Value":
        """Read the same bits as another type."""
        lanes = self.lanes * _bits(self.element) // _bits(element)
        return self.wrap(self.code.builder.bitcast(self.raw, _shaped(element, lanes)))

    def bitmask(self) -> "Value":
        """Pack a vector of conditions into an int64, first lane lowest."""
        return self.view(ir.IntType(self.lanes))[0].to(I64, signed=False)

    def apply(self, intrinsic: str, *others: Any) -> "Value":
        """Call one of LLVM's portable functions, such as sqrt, on each lane."""
        return self.code.call(f"llvm.{intrinsic}.{self.suffix}", self.raw.type, self, *map(self.like, others))

    @property
    def suffix(self) -> str:
        """This type as the names of LLVM's intrinsics spell it, such as "v8f64"."""
        return f"{f'v{self.lanes}' if self.lanes else ''}{'f' if self.is_float else 'i'}{_bits(self.element)}"


class Variable:
    """A value that a loop or a branch changes."""

    def __init__(self, initial: Value) -> None:
        self._code = initial.code
        self._slot = cgutils.alloca_once(self._code.builder, initial.raw.type)
        self.set(initial)

    def get(self) -> Value:
        return Value(self._code, self._code.builder.load(self._slot))

    def set(self, value: Value) -> None:
        self._code.builder.store(value.raw, self._slot)


class Code:
    """The body of a function being written. Addresses are int64 values; `at` counts elements."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder
        self.float_flags: tuple[str, ...] = ()

    def allow_fused_multiply_add(self) -> None:
        self.float_flags = ("contract",)

    def constant(self, number: Any, element: Any = I64, lanes: int = 0) -> Value:
        return Value(
            self, ir.Constant(_shaped(element, lanes), [element(number)] * lanes if lanes else number)
        )

    def lane_numbers(self, lanes: int, element: Any = I32) -> Value:
        return Value(self, ir.Constant(ir.VectorType(element, lanes), list(range(lanes))))

    def call(self, name: str, result: Any, *arguments: Value) -> Value:
        signature = ir.FunctionType(result, [argument.raw.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return Value(self, self.builder.call(function, [argument.raw for argument in arguments]))

    def load(
        self, address: Value, element: Any, lanes: int = 0, at: Any = 0, mask: Value | None = None
    ) -> Value:
        """Read memory. Lanes outside `mask` are not touched, and read as 0."""
        pointer = self._pointer(address, element, lanes, at)
        if mask is None:
            return Value(self, self.builder.load(pointer.raw, align=1))
        zeros = self.constant(0, element, lanes)
        name = f"llvm.masked.load.{zeros.suffix}.p0"
        return self.call(name, zeros.raw.type, pointer, self.constant(1, I32), mask, zeros)

    def store(self, address: Value, value: Value, at: Any = 0, mask: Value | None = None) -> None:
        pointer = self._pointer(address, value.element, value.lanes, at)
        if mask is None:
            self.builder.store(value.raw, pointer.raw, align=1)
        else:
            name = f"llvm.masked.store.{value.suffix}.p0"
            self.call(name, ir.VoidType(), value, pointer, self.constant(1, I32), mask)

    def spill(self, vector: Value) -> Value:
        """Copy a vector to the stack, where a loop can index it. Returns its address."""
        slot = cgutils.alloca_once_value(self.builder, vector.raw)
        return Value(self, self.builder.ptrtoint(slot, I64))

    def stack(self, size: int) -> Value:
        """Reserve `size` bytes of scratch space on the stack. Returns their address."""
        slot = cgutils.alloca_once(self.builder, ir.ArrayType(I8, size))
        slot.align = 64
        return Value(self, self.builder.ptrtoint(slot, I64))

    def prefetch(self, address: Value) -> None:
        for_reading, into_level_two, data = (self.constant(number, I32) for number in (0, 2, 1))
        pointer = self._pointer(address, I8, 0, 0)
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, into_level_two, data)

    @contextmanager
    def loop(self, stop: Value, step: int = 1, start: Value | int = 0) -> Iterator[Value]:
        """A for loop over range(start, stop, step). Yields the index."""
        with cgutils.for_range_slice(self.builder, stop.like(start).raw, stop.raw, I64(step), I64) as (
            index,
            _,
        ):
            yield Value(self, index)

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A while loop."""
        test, body, done = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().raw, body, done)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(done)

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        """An if statement. `likely` is a hint for the layout of the branch."""
        with self.builder.if_then(condition.raw, likely=likely):
            yield

    def either(self, condition: Value) -> Any:
        """An if-else statement. Yields two contexts, one for each branch."""
        return self.builder.if_else(condition.raw)

    def over_lanes(self, count: Value, lanes: int, body: Callable[[Value, Value | None], None]) -> None:
        """Write `body(at, mask)` for each whole vector of `count` elements, then for the masked remainder."""
        whole = count & -lanes
        with self.loop(whole, lanes) as at:
            body(at, None)
        with self.when(whole < count):
            body(whole, self.lane_numbers(lanes) < (count - whole).to(I32))

    def _pointer(self, address: Value, element: Any, lanes: int, at: Any) -> Value:
        first = self.builder.inttoptr(address.raw, element.as_pointer())
        chosen = self.builder.gep(first, [address.like(at).raw])
        return Value(self, self.builder.bitcast(chosen, _shaped(element, lanes).as_pointer()))


def rows_ahead(row_bytes: Value) -> Value:
    """The prefetch distance, in rows, that keeps about 2 KB of scattered rows on their way from memory."""
    return (row_bytes.code.constant(2048, F64) / row_bytes.to(F64)).to(I64).minimum(15) + 1


def unzip(low: Value, high: Value) -> tuple[Value, Value]:
    """The even lanes of two vectors, and the odd ones."""
    return low.shuffle(range(0, 2 * low.lanes, 2), high), low.shuffle(range(1, 2 * low.lanes, 2), high)


def transpose(vectors: Sequence[Value]) -> Sequence[Value]:
    """Transpose a square matrix, given as its rows. Its side must be a power of two."""
    for _ in range(len(vectors).bit_length() - 1):
        evens, odds = zip(*map(unzip, vectors[::2], vectors[1::2]), strict=True)
        vectors = evens + odds
    return vectors


def concatenate(vectors: Sequence[Value]) -> Value:
    """Join vectors of equal length. Their number must be a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    low, high = concatenate(vectors[: len(vectors) // 2]), concatenate(vectors[len(vectors) // 2 :])
    return low.shuffle(range(2 * low.lanes), high)
