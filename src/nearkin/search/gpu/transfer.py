"""Copies arrays between the host and the GPU, and validates their values on the GPU, where that is cheap."""

from typing import Any

import numpy as np
import torch

from nearkin.metrics import Metric
from nearkin.runtime.threads import allowed_cores, run_tasks, spans
from nearkin.search.values import EXACT_INTEGERS, accept_queries, is_sparse

# A plain copy from pageable memory goes through one thread. Several, each through a pinned buffer, fill
# the bus.
_CHUNK_BYTES = 1 << 23
_COPY_THREADS = 8

_KERNEL_TYPES = ("uint8", "int8", "int16", "int32", "int64", "float32", "float64")


def readable(values: Any, metric: Metric) -> Any:
    """Return an array, or a tensor on a GPU, of a type that the kernels read. It may be a view."""
    is_tensor = isinstance(values, torch.Tensor)
    if is_sparse(values) or (is_tensor and values.layout != torch.strided):
        raise ValueError("device='cuda' does not take sparse input. Pass a dense array, or use device='cpu'.")
    if is_tensor:
        values = values.detach()
        if values.is_floating_point() and values.itemsize < 4:
            values = values.float()
        if values.is_cuda and _type_name(values) in _KERNEL_TYPES:
            return values
        values = values.cpu().numpy()
    values = np.asarray(values)
    if values.dtype.name in _KERNEL_TYPES or values.ndim != 2:
        return values
    values = _check_on_host(values, metric)
    return (
        values.astype(f"int{min(64, 16 * values.itemsize)}")
        if values.dtype.kind == "u" and values.itemsize > 1
        else values
    )


def upload_checked(values: Any, span: slice, metric: Metric, device: torch.device) -> torch.Tensor:
    """Copy a span of rows to the GPU, and raise the CPU's error for any value that it would refuse."""
    copy = upload(values[span], device)
    low, high = torch.stack(copy.aminmax()).tolist()
    largest = metric.largest if copy.is_floating_point() else EXACT_INTEGERS
    if not -largest <= low <= high <= largest:
        _check_on_host(to_host(values), metric)  # raises an error that names the value and its position
    return copy


def to_host(values: Any) -> np.ndarray:
    return download(values) if isinstance(values, torch.Tensor) else values


def _check_on_host(values: np.ndarray, metric: Metric) -> np.ndarray:
    return accept_queries(values, np.empty((0, values.shape[1])), metric)


def _type_name(values: torch.Tensor) -> str:
    return str(values.dtype).removeprefix("torch.")


def upload(values: Any, device: torch.device) -> torch.Tensor:
    """Make a contiguous copy on the GPU."""
    if isinstance(values, torch.Tensor):
        return values.to(device, copy=True, memory_format=torch.contiguous_format)
    copy = torch.empty(values.shape, dtype=getattr(torch, values.dtype.name), device=device)
    _copy_in_chunks(values, copy, to_gpu=True)
    return copy


def download(values: torch.Tensor, into: np.ndarray | None = None) -> np.ndarray:
    if into is None:
        into = np.empty(values.shape, _type_name(values))
    _copy_in_chunks(into, values, to_gpu=False)
    return into


def _copy_in_chunks(host: np.ndarray, gpu: torch.Tensor, to_gpu: bool) -> None:
    """Copy in either direction, in chunks, on several threads."""
    stream = torch.cuda.current_stream(gpu.device) if gpu.is_cuda else None
    inference = torch.is_inference_mode_enabled()  # like the stream, a setting of the calling thread

    def move(span: slice) -> None:
        with torch.inference_mode(inference), torch.cuda.stream(stream):
            part = gpu[span]
            buffer = torch.empty(part.shape, dtype=part.dtype, device="cpu", pin_memory=gpu.is_cuda)
            if to_gpu:
                buffer.numpy()[:] = host[span]
                part.copy_(buffer)
            else:
                host[span] = buffer.copy_(part).numpy()

    chunks = spans(len(host), max(1, _CHUNK_BYTES // max(1, host[:1].nbytes)))
    run_tasks(move, chunks, min(_COPY_THREADS, allowed_cores()))
