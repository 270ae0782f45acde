import json
import os
import subprocess
import sys
from pathlib import Path

HOPPER_SHARED_BYTES = 227 * 1024


def test_kernels_compile_for_hopper_without_fused_multiply_adds():
    """The interpreter sees neither a compiler's error nor a fusion that would change the last bit."""
    script = Path(__file__).with_name("compile_for_hopper.py")
    output = subprocess.check_output([sys.executable, script], env={**os.environ, "TRITON_INTERPRET": "0"})
    listings = json.loads(output)
    assert len({name for name, _, _ in listings}) == 7
    assert ["wgmma" in ptx for name, ptx, _ in listings if name == "product_kernel"] == [True, True]
    for name, ptx, shared_bytes in listings:
        assert shared_bytes <= HOPPER_SHARED_BYTES
        assert "fma.rn.f64" not in ptx
        if name in ("_lengths_kernel", "_verify_kernel", "exact_kernel"):
            assert all(f"{step}.rn.f64" in ptx for step in ("mul", "add", "sqrt"))
