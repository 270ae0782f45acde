"""Times device="cuda" beside plain PyTorch: python -m benchmarks.gpu [part of a name ...]

Each time is fit plus query, from NumPy arrays to NumPy arrays. "On card" starts from tensors there instead.
"""

import statistics
import sys
import time
from functools import partial

import numpy as np
import torch

from benchmarks.workloads import Workload, mnist
from nearkin.metrics import resolve_metric
from nearkin.search import build_index

CHECKED = 200  # queries compared with the CPU's answers
MOST_SCORES = 2**31  # in one of PyTorch's blocks: 8 GB, and two are alive at a time


def drawn(rows, width, change=lambda values: values, **settings):
    seeded = torch.Generator("cuda").manual_seed(0)
    values = change(torch.randn(rows + 10_000, width, generator=seeded, device="cuda")).cpu().numpy()
    return Workload(values[:rows].copy(), values[rows:].copy(), **settings)


WORKLOADS = {
    "MNIST L2": partial(mnist, "euclidean"),
    "MNIST L1": partial(mnist, "manhattan"),
    "1M x 128": partial(drawn, 1_000_000, 128),
    "1M x 768": partial(drawn, 1_000_000, 768),
    "1M x 384 cosine": partial(drawn, 1_000_000, 384, metric="cosine"),
    "1M x 128 k=1000": partial(drawn, 1_000_000, 128, k=1000),
    "1M x 3": partial(drawn, 1_000_000, 3),
    "1M x 64 heavy tails": partial(drawn, 1_000_000, 64, lambda x: x / x.roll(1, 0).abs().clamp(min=1e-6)),
    "1M x 64 one wide column": partial(
        drawn, 1_000_000, 64, lambda x: torch.cat((x[:, :1] * 1e5, x[:, 1:]), 1)
    ),
    "1M x 64 two far clusters": partial(drawn, 1_000_000, 64, lambda x: x + 1e4 * x[:, :1].sign()),
    "1M x 64 all equal": partial(drawn, 1_000_000, 64, torch.ones_like),
}


def ours(work, rows, queries):
    return build_index(rows, resolve_metric(work.metric), device="cuda").nearest(queries, work.k)


def plain_pytorch(work, rows, queries, block):
    rows, queries = (torch.as_tensor(values).cuda().float() for values in (rows, queries))
    if work.metric == "cosine":
        rows = torch.nn.functional.normalize(rows)
    squares = rows.square().sum(1)
    found = []
    for part in queries.split(block):
        if work.metric == "manhattan":
            scores = torch.cdist(part, rows, p=1)
        else:
            scores = torch.addmm(squares, part, rows.T, alpha=-2)
        found.append(scores.topk(work.k, largest=False))
    return [torch.cat(parts).cpu().numpy() for parts in zip(*found, strict=True)]


def milliseconds(call):
    """The median of up to 7 runs, after one that compiles."""
    call()
    times = []
    while len(times) < 7 and sum(times) < 0.7:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def compare(name, work):
    on_host = (work.rows, work.queries)
    on_card = [torch.tensor(values, device="cuda") for values in on_host]
    found = ours(work, *on_host)
    cpu = build_index(work.rows, resolve_metric(work.metric), 16).nearest(work.queries[:CHECKED], work.k, 16)
    assert all(np.array_equal(part[:CHECKED], truth) for part, truth in zip(found, cpu, strict=True))
    blocks = [block for block in (512, 2048, 5000) if block * len(work.rows) < MOST_SCORES]
    peer_times = {block: milliseconds(partial(plain_pytorch, work, *on_card, block)) for block in blocks}
    block = min(peer_times, key=peer_times.get)
    peer = partial(plain_pytorch, work, *on_host, block)
    wrong = (np.sort(peer()[1]) != np.sort(found.rows)).any(1).mean()
    ours_ms, peer_ms = milliseconds(partial(ours, work, *on_host)), milliseconds(peer)
    resident_ms = milliseconds(partial(ours, work, *on_card))
    torch.set_float32_matmul_precision("high")
    tf32_ms = milliseconds(peer)
    torch.set_float32_matmul_precision("highest")
    print(
        f"| {name} | {ours_ms:.1f} | {peer_ms:.0f} | {peer_ms / ours_ms:.1f}x | {resident_ms:.1f} | "
        f"{peer_times[block]:.0f} | {tf32_ms:.0f} | {wrong:.1%} |",
        flush=True,
    )


def main(wanted):
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; milliseconds")
    print("| Data | nearkin | PyTorch | Ratio | nearkin on card | PyTorch on card | TF32 | Wrong |")
    for name, make in WORKLOADS.items():
        if not wanted or any(part in name for part in wanted):
            try:
                work = make()
            except FileNotFoundError as error:
                print(f"{name}: skipped, {error}")
                continue
            compare(name, work)
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main(sys.argv[1:])
