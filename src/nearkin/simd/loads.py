"""Lets a kernel read whole numbers at an address."""

from numba import types

from nearkin.simd.emit import I32, I64, Code, Value
from nearkin.simd.intrinsics import _intrinsic


@_intrinsic(types.int32)
def int32_at(code: Code, address: Value, index: Value) -> Value:
    return code.load(address, I32, at=index)


@_intrinsic(types.int64)
def int64_at(code: Code, address: Value, index: Value) -> Value:
    return code.load(address, I64, at=index)
