"""What a job of the survey is, and how it is measured."""

import ctypes
import gc
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SIZES = ("small", "large", "tenfold")


@dataclass
class Trial:
    """A job is a function (size, rng) -> Trial. "tenfold" is "large" with ten times the rows."""

    shape: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]  # not run at "tenfold"
    # Takes our answer and the fastest peer's. Raises if ours is wrong, and may return a remark.
    check: Callable[[Any, Any], str | None]


@dataclass
class Process:
    """The answer of a contender that ran in a process of its own."""

    output: bytes
    peak_megabytes: float


def best_time(run, to_beat=float("inf")):
    """The fastest of several runs, and the answer. A long or hopeless contender gets fewer."""
    times = []
    time.sleep(0.1)  # the last contender's threads stop spinning
    while True:
        start = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - start)
        hopeless = min(times) > 2 * to_beat + 0.3
        if hopeless or sum(times) > (0.3 if len(times) >= 3 else 4) or len(times) == 200:
            return min(times), answer


def _status(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def time_and_memory(run):
    """Of one run: seconds, and the peak megabytes beyond the inputs (of a process, all of them)."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _status("VmRSS"), time.perf_counter()
    answer = run()
    seconds = time.perf_counter() - start
    return seconds, answer.peak_megabytes if isinstance(answer, Process) else _status("VmHWM") - before
