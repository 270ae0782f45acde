"""No kernel reads or writes outside an array. Numba cannot check the routines that `simd/` generates."""

import os
import subprocess
import sys
from pathlib import Path


def test_every_kernel_stays_within_its_arrays():
    # Unoptimised code compiles sooner, and checks the same indices.
    settings = {**os.environ, "NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"}
    command = [sys.executable, "-m", "tests.runtime.kernel_tour"]
    run = subprocess.run(command, env=settings, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
