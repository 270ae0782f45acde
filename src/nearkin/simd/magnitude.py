"""Finds the largest magnitude in an array of floats, and can copy the array in the same pass."""

from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from nearkin.simd.emit import I64, Code, Value, Variable
from nearkin.simd.routine import compiled

_BYTES_AT_ONCE = 128


@dataclass(frozen=True)
class _LargestBits:
    itemsize: int

    def write(self, code: Code, values: Value, count: Value, copy: Value) -> Value:
        """Compare the floats as integers: without their sign bits they sort alike, and NaN sorts last."""
        word, lanes = ir.IntType(8 * self.itemsize), _BYTES_AT_ONCE // self.itemsize
        largest = Variable(code.constant(0, word, lanes))

        def take(at: Value, mask: Value | None) -> None:
            bits = code.load(values, word, lanes, at, mask)
            largest.set(largest.get().maximum(bits & (2 ** (word.width - 1) - 1)))
            with code.when(copy.differs(0)):
                code.store(copy, bits, at, mask)

        code.over_lanes(count, lanes, take)
        return largest.get().fold(Value.maximum).to(I64)


def largest_magnitude(values: np.ndarray, copy: np.ndarray | None = None) -> float:
    """Return max(abs(values)), or NaN if any is NaN. Takes C-ordered floats, and fills `copy` if given."""
    bits = compiled(_LargestBits(values.itemsize))(values, values.size, copy)
    return float(np.array(bits, f"i{values.itemsize}").view(values.dtype))
