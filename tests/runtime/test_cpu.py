import pytest
from numba.core import codegen, config

from nearkin.runtime import cpu
from nearkin.simd import isa

ARM_LINUX = "+crc,+fp-armv8,+lse,+neon"  # LLVM's list never has +dotprod


@pytest.mark.parametrize(
    ("from_llvm", "from_numpy", "from_user", "expected"),
    [
        (ARM_LINUX, {"ASIMD": True, "ASIMDDP": True}, None, "arm"),
        (ARM_LINUX, {"ASIMD": True, "ASIMDDP": False}, None, "portable"),
        ("", {"ASIMD": True, "ASIMDDP": True}, None, "arm"),
        (ARM_LINUX, {"ASIMD": True, "ASIMDDP": True}, "+neon", "portable"),
        ("+avx2,-avx512f", {"ASIMD": False, "ASIMDDP": False}, None, "avx2"),
    ],
    ids=["Graviton", "Cortex-A53", "Apple Silicon", "NUMBA_CPU_FEATURES", "x86"],
)
def test_the_fastest_instruction_set_is_found(monkeypatch, from_llvm, from_numpy, from_user, expected):
    monkeypatch.setattr(codegen, "get_host_cpu_features", lambda: from_llvm)
    monkeypatch.setattr(cpu, "__cpu_features__", from_numpy)
    monkeypatch.setattr(config, "CPU_FEATURES", from_user)
    monkeypatch.setattr(isa, "cpu_features", cpu.cpu_features.__wrapped__)
    assert next(iter(isa.runnable.__wrapped__())) == expected
