"""Generates sorting networks and compaction for vectors of 16 int32 values, with no branch on the data.

The collector keeps each query's lowest scores with these. Scores that are not negative sort as their bits do.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from nearkin.simd.emit import I32, I64, Code, Value, Variable

LANES = 16


def _exchange(keys: Value, flip: int) -> Value:
    """Compare and exchange each lane i with lane i ^ flip, so that the lower lane gets the lower value."""
    partners = keys.shuffle([lane ^ flip for lane in range(LANES)])
    picks = [lane if lane < lane ^ flip else lane + LANES for lane in range(LANES)]
    return keys.apply("smin", partners).shuffle(picks, keys.apply("smax", partners))


def _bitonic_merge(keys: Value, size: int = LANES) -> Value:
    """Sort each run of `size` lanes, which must be bitonic: rising and then falling."""
    return keys if size == 1 else _bitonic_merge(_exchange(keys, size // 2), size // 2)


def sort_lanes(keys: Value) -> Value:
    """Batcher's bitonic sort."""
    for size in (2, 4, 8, 16):
        keys = _bitonic_merge(_exchange(keys, size - 1), size // 2)
    return keys


def insert_lanes(lowest: Value, size: Value, ascending: Value) -> None:
    """Merge a sorted vector into the sorted list of `size` values at `lowest`, whose highest drop out."""
    code, carried = lowest.code, Variable(ascending)
    with code.loop(size, LANES) as at:
        old, falling = code.load(lowest, I32, LANES, at), carried.get()[::-1]
        code.store(lowest, _bitonic_merge(old.apply("smin", falling)), at)
        with code.when(at + LANES < size):
            carried.set(_bitonic_merge(old.apply("smax", falling)))


def insert_one(lowest: Value, size: Value, value: Value) -> None:
    """The same for a single value."""
    code = lowest.code
    before = Variable(code.constant(0, I32, LANES))
    with code.loop(size, LANES) as at:
        old = code.load(lowest, I32, LANES, at)
        shifted = before.get().shuffle(range(LANES - 1, 2 * LANES - 1), old)
        code.store(lowest, old.apply("smin", shifted.apply("smax", value)), at)
        before.set(old)


def lane_flags(mask: Value) -> Value:
    """Turn the lowest 16 bits of an integer into a vector of booleans."""
    return mask.to(ir.IntType(LANES)).splat(1).view(ir.IntType(1))


@contextmanager
def each_set_bit(mask: Value) -> Iterator[Value]:
    """Generate a loop over the positions of the set bits."""
    left = Variable(mask)
    with mask.code.repeat(lambda: left.get().differs(0)):
        yield lowest_set_bit(left.get())
        left.set(left.get() & (left.get() - 1))


def copy_chosen(
    code: Code, sources: list[Value], targets: list[Value], mask: Value, lanes: Value, compress: bool
) -> Value:
    """Copy the int32s that `mask` picks among `lanes`, from each source to its target. Returns their number.

    With `compress` (AVX-512), this reads and writes whole vectors: both sides need that much padding.
    """
    count = Variable(code.constant(0))
    if compress:
        with code.loop(lanes, LANES) as at:
            picked = (mask >> at) & (2**LANES - 1)
            for source, target in zip(sources, targets, strict=True):
                values = code.load(source, I32, LANES, at)
                name = "llvm.x86.avx512.mask.compress.v16i32"
                code.store(
                    target, code.call(name, values.raw.type, values, values, lane_flags(picked)), count.get()
                )
            count.set(count.get() + picked.apply("ctpop"))
        return count.get()
    with each_set_bit(mask) as lane:
        for source, target in zip(sources, targets, strict=True):
            code.store(target, code.load(source, I32, at=lane), count.get())
        count.set(count.get() + 1)
    return count.get()


def lowest_set_bit(mask: Value) -> Value:
    return mask.code.call("llvm.cttz.i64", I64, mask, mask.code.constant(1, ir.IntType(1)))
