"""The routine that copies floats and checks their range, in one pass."""

import numpy as np
from llvmlite import ir

from nearkin.runtime.interned import Interned
from nearkin.simd.emit import I64, Code, Value, Variable
from nearkin.simd.routine import compiled

_BYTES_AT_ONCE = 128


class _LargestBits(Interned):
    itemsize: int

    def write(self, code: Code, values: Value, count: Value, copy: Value) -> Value:
        """Without their signs, floats sort as their bits do, and NaN sorts last."""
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
    """Of C-ordered float32 or float64 values, which also go to `copy`. NaN if any of them is."""
    bits = compiled(_LargestBits(values.itemsize))(values, values.size, copy)
    return float(np.array(bits, f"i{values.itemsize}").view(values.dtype))
