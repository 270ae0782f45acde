"""Quantizes points into the codes that the filters read: centred, scaled by a power of two, and clipped.

Clipping never increases a distance, so the filters' lower bounds hold for outliers too.
"""

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from nearkin.search.gpu.distances import DevicePoints, term

SMALLEST = 2.0**-14  # float16's smallest normal number; below it a code is 0
_LARGEST = {torch.float16: 65504.0, torch.float32: 2.0**80, torch.float64: math.inf}
_TYPICAL_EXPONENT = 4  # a typical row peaks near 2^4: float16 then reaches 4,000 times further
_SAMPLE = 255
_PADDING = 256  # the filters read whole tiles
_ROWS = 16  # rows that one program encodes


class DeviceQuantizer(NamedTuple):
    """A code is (point - centre) * scale. These affect only how selective a filter is, never the answer."""

    centre: torch.Tensor
    scale: torch.Tensor


class Codes(NamedTuple):
    """The padded codes, and each code's squared Euclidean norm or Manhattan norm in float64."""

    codes: torch.Tensor
    norms: torch.Tensor


def fit_quantizer(points: DevicePoints, shuffled: torch.Tensor) -> DeviceQuantizer:
    """Take the centre and scale from the medians of a sample, which outliers do not move."""
    rows = shuffled[:_SAMPLE]
    sample = points.coordinates[rows] * points.factors[rows, None]
    centre = sample.sort(0).values[len(rows) // 2].clone()
    peaks = (sample - centre).abs().amax(1)
    typical = torch.where(peaks > 0, peaks, torch.nan).nanmedian().nan_to_num(1.0).item()
    exponent = min(_TYPICAL_EXPONENT - math.frexp(typical)[1], 1000)
    return DeviceQuantizer(centre, centre.new_full((1,), math.ldexp(1.0, exponent)))


@triton.jit(do_not_specialize=["order", "count", "width", "code_width"])
def _encode_kernel(
    points: DevicePoints,
    order: tl.tensor,
    quantizer: DeviceQuantizer,
    out: Codes,
    count: int,
    width: int,
    code_width: int,
    smallest: tl.constexpr,
    largest: tl.constexpr,
    metric: tl.constexpr,
    block: tl.constexpr,
) -> None:
    dtype: tl.constexpr = out.codes.dtype.element_ty
    positions = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    rows = tl.load(order + tl.minimum(positions, count - 1))[:, None]
    factors = tl.load(points.factors + rows)
    sums = tl.zeros((block, 64), tl.float64)
    for first in range(0, code_width, 64):
        axes = first + tl.arange(0, 64)[None, :]
        values = tl.load(points.coordinates + rows * width + axes, axes < width, 0).to(tl.float64) * factors
        if dtype != tl.float64:
            values = (values - tl.load(quantizer.centre + axes, axes < width, 0)) * tl.load(quantizer.scale)
            values = tl.minimum(tl.maximum(values.to(tl.float32), -largest), largest)
            values = tl.where(tl.abs(values) < smallest, 0.0, values).to(dtype)
            sums += term(values.to(tl.float64), metric)
        if dtype == tl.float16:
            offsets = positions[:, None] * code_width + axes
        else:
            offsets = positions[:, None] + axes.to(tl.int64) * tl.num_programs(0) * block
        tl.store(out.codes + offsets, values, axes < code_width)
    tl.store(out.norms + positions, tl.sum(sums, 1))


def code_width(width: int, dtype: torch.dtype) -> int:
    """The columns of a code: tensor cores need float16 rows padded to the size of their operands."""
    if dtype != torch.float16:
        return width
    return max(16, triton.next_power_of_2(width)) if width <= 128 else triton.cdiv(width, 64) * 64


def encode(
    points: DevicePoints, order: torch.Tensor, quantizer: DeviceQuantizer, dtype: torch.dtype
) -> Codes:
    """Quantize the rows that `order` lists.

    Float16 codes are row-major and the others column-major. Float64 codes are the points themselves.
    """
    width = points.coordinates.shape[1]
    programs = triton.cdiv(len(order) + _PADDING, _ROWS)
    shape = (programs * _ROWS, code_width(width, dtype))
    if dtype == torch.float16:
        codes, metric = order.new_empty(shape, dtype=dtype), "euclidean"
    else:
        codes, metric = order.new_empty(shape[::-1], dtype=dtype).T, "manhattan"
    out = Codes(codes, order.new_empty(shape[0], dtype=torch.float64))
    _encode_kernel[(programs,)](
        *(
            points,
            order,
            quantizer,
            out,
            len(order),
            width,
            shape[1],
            SMALLEST,
            _LARGEST[dtype],
            metric,
            _ROWS,
        ),
        enable_fp_fusion=False,
    )
    return Codes(codes, out.norms[: len(order)])
