"""Times every public class and command on a small and a large input, and at ten times the large one."""

import argparse
import os
import pkgutil
import re
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks.search import best_blas, milliseconds
from benchmarks.survey.trial import SIZES, best_time, time_and_memory

FAILED = "CHECK FAILED"


def compare(trial):
    """Our seconds, the fastest peer's, its name, and the check's remark."""
    trial.ours()  # compiles
    ours, answer = best_time(trial.ours)
    results = {}
    for name, run in trial.peers.items():
        results[name] = best_time(run, min((it[0] for it in results.values()), default=float("inf")))
    best = min(results, key=lambda name: results[name][0])
    try:
        remark = trial.check(answer, results[best][1])
    except AssertionError:  # the other jobs still run, and `main` fails at the end
        traceback.print_exc()
        remark = FAILED
    return ours, results[best][0], best, remark


def cells(trial, size):
    if size == "tenfold":
        runs = [time_and_memory(trial.ours)]
        if runs[0][0] < 3:  # it may have compiled a kernel, or been the first to touch its memory
            runs.append(time_and_memory(trial.ours))
        seconds, megabytes = min(runs)
        return [f"{milliseconds(seconds)} ms, {megabytes:,.0f} MB"]
    ours, theirs, peer, remark = compare(trial)
    ratio = round(theirs / ours, 1 if theirs > ours / 10 else 2)
    gain = f"**{ratio}x**" if ratio < 1 else f"{ratio}x"
    return [trial.shape, milliseconds(ours), f"{gain} {peer}" + f" ({remark})" * bool(remark)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="jobs to run, as module/name")
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES)
    parser.add_argument("--seed", type=int, default=0, help="another seed draws other inputs")
    options = parser.parse_args()
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    os.environ.update(best_blas())  # before any library reads it
    import numpy as np

    headings = [
        ["At 10x"] if size == "tenfold" else [size.capitalize(), "ms", "Gain over the fastest peer"]
        for size in options.sizes
    ]
    print("| Job |", " | ".join(it for part in headings for it in part), "|")
    print("|---" * (1 + sum(map(len, headings))) + "|")
    failed = []
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "jobs")]):
        for name, job in import_module(f"benchmarks.survey.jobs.{module.name}").JOBS.items():
            if re.search(options.only, f"{module.name}/{name}"):
                row = [name]
                for size in options.sizes:
                    row += cells(job(size, np.random.default_rng(options.seed)), size)
                print("|", " | ".join(row), "|", flush=True)
                if any(FAILED in cell for cell in row):
                    failed.append(name)
    if failed:
        raise SystemExit(f"Wrong or too inaccurate: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
