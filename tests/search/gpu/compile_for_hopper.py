"""Compiles each kernel for sm_90 in place of launching it, with no card, and prints the results as JSON."""

import json
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from nearkin.search.gpu.distances import Limits, as_points
from nearkin.search.gpu.marks import unpack
from nearkin.search.gpu.shard import DeviceSearch, DeviceShard

listings = []
run = triton.JITFunction.run


def compile_only(kernel, *args, warmup, **options):
    compiled = run(kernel, *args, warmup=True, **options)
    listings.append((kernel.__name__, compiled.asm["ptx"], compiled.metadata.shared))


triton.JITFunction.run = compile_only
triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
)
values, chosen, span = torch.ones(64, 32, dtype=torch.float64), torch.arange(64), slice(0, 64)
search = DeviceSearch(as_points(values, "cosine"), Limits(values[:, 0], chosen))
for metric in ("manhattan", "euclidean"):
    shard = DeviceShard(values, 0, metric)
    marks = shard._mark(search, chosen, span, 1)
shard._mark_exactly(search, chosen, span, 1)
shard._verify(search, chosen, unpack(marks, chosen, chosen, 1), chosen)
wide = DeviceShard(torch.ones(64, 192, dtype=torch.float64), 0, "euclidean")
wide._mark(search._replace(queries=wide.points), chosen, span, 1)
print(json.dumps(listings))
