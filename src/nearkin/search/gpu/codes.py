"""Rounds points to the codes that the filters read: centred, scaled by a power of two, and clamped.

Clamping moves no two points apart, so a lower bound on the distance between codes holds for outliers too.
"""

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from nearkin.search.gpu.distances import Points, term

SMALLEST = 2.0**-14  # float16's smallest normal number; below it a code is 0
_LARGEST = {torch.float16: 65504.0, torch.float32: 2.0**80, torch.float64: math.inf}
_TYPICAL_EXPONENT = 4  # a typical row peaks near 2^4: float16 then reaches 4,000 times further
_SAMPLE = 255
_PADDING = 256  # the filters read whole tiles
_ROWS = 16  # rows that one program encodes


class Frame(NamedTuple):
    """Any centre and power of two give right answers. Good ones give a sharp filter."""

    centre: torch.Tensor
    scale: torch.Tensor


class Codes(NamedTuple):
    """The padded codes, and each code's sum of terms (its squared or its Manhattan length) in float64."""

    codes: torch.Tensor
    norms: torch.Tensor


def choose_frame(points: Points, shuffled: torch.Tensor) -> Frame:
    """Go by medians, which outliers do not move."""
    rows = shuffled[:_SAMPLE]
    sample = points.coordinates[rows] * points.factors[rows, None]
    centre = sample.sort(0).values[len(rows) // 2].clone()
    peaks = (sample - centre).abs().amax(1)
    typical = torch.where(peaks > 0, peaks, torch.nan).nanmedian().nan_to_num(1.0).item()
    exponent = min(_TYPICAL_EXPONENT - math.frexp(typical)[1], 1000)
    return Frame(centre, centre.new_full((1,), math.ldexp(1.0, exponent)))


@triton.jit(do_not_specialize=["order", "count", "width", "code_width"])
def _encode_kernel(
    points: Points,
    order: tl.tensor,
    frame: Frame,
    out: Codes,
    count: int,
    width: int,
    code_width: int,
    smallest: tl.constexpr,
    largest: tl.constexpr,
    metric: tl.constexpr,
    block: tl.constexpr,
) -> None:
    kind: tl.constexpr = out.codes.dtype.element_ty
    positions = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    rows = tl.load(order + tl.minimum(positions, count - 1))[:, None]
    factors = tl.load(points.factors + rows)
    sums = tl.zeros((block, 64), tl.float64)
    for first in range(0, code_width, 64):
        axes = first + tl.arange(0, 64)[None, :]
        values = tl.load(points.coordinates + rows * width + axes, axes < width, 0).to(tl.float64) * factors
        if kind != tl.float64:
            values = (values - tl.load(frame.centre + axes, axes < width, 0)) * tl.load(frame.scale)
            values = tl.minimum(tl.maximum(values.to(tl.float32), -largest), largest)
            values = tl.where(tl.abs(values) < smallest, 0.0, values).to(kind)
            sums += term(values.to(tl.float64), metric)
        if kind == tl.float16:
            places = positions[:, None] * code_width + axes
        else:
            places = positions[:, None] + axes.to(tl.int64) * tl.num_programs(0) * block
        tl.store(out.codes + places, values, axes < code_width)
    tl.store(out.norms + positions, tl.sum(sums, 1))


def code_width(width: int, kind: torch.dtype) -> int:
    if kind != torch.float16:
        return width
    return max(16, triton.next_power_of_2(width)) if width <= 128 else triton.cdiv(width, 64) * 64


def encode(points: Points, order: torch.Tensor, frame: Frame, kind: torch.dtype) -> Codes:
    """Encode the rows `order`. Only float16 codes lie row by row. Float64 ones are the points themselves."""
    width = points.coordinates.shape[1]
    programs = triton.cdiv(len(order) + _PADDING, _ROWS)
    shape = (programs * _ROWS, code_width(width, kind))
    if kind == torch.float16:
        codes, metric = order.new_empty(shape, dtype=kind), "euclidean"
    else:
        codes, metric = order.new_empty(shape[::-1], dtype=kind).T, "manhattan"
    out = Codes(codes, order.new_empty(shape[0], dtype=torch.float64))
    _encode_kernel[(programs,)](
        *(points, order, frame, out, len(order), width, shape[1], SMALLEST, _LARGEST[kind], metric, _ROWS),
        enable_fp_fusion=False,
    )
    return Codes(codes, out.norms[: len(order)])
