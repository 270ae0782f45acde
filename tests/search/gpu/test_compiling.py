import json
import os
import subprocess
import sys
from pathlib import Path


def test_kernels_compile_for_hopper_without_fused_multiply_adds():
    """The interpreter sees neither a compiler's error nor a fusion that would change the last bit."""
    script = Path(__file__).with_name("compile_for_hopper.py")
    output = subprocess.check_output([sys.executable, script], env={**os.environ, "TRITON_INTERPRET": "0"})
    listings = json.loads(output)
    assert len(listings) == 7
    assert "wgmma" in listings["product_kernel"]
    for name in ("_lengths_kernel", "_verify_kernel", "exact_kernel"):
        assert "fma.rn.f64" not in listings[name]
        assert all(f"{step}.rn.f64" in listings[name] for step in ("mul", "add", "sqrt"))
