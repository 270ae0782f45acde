"""The CPU that code is compiled for: this one, unless NUMBA_CPU_NAME or NUMBA_CPU_FEATURES names another."""

import functools

import llvmlite.binding as llvm
from numba.core import codegen, config
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

# LLVM does not report Arm's dot product on Linux, nor any feature on Apple Silicon. NumPy does.
_ARM_FEATURES = {"ASIMD": "+neon", "ASIMDDP": "+dotprod"}


@functools.cache
def cpu_name() -> str:
    return llvm.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME


@functools.cache
def cpu_features() -> str:
    """List the CPU's features as LLVM writes them, such as "+avx2,-avx512f"."""
    if config.CPU_FEATURES is not None:
        return config.CPU_FEATURES
    arm = [feature for name, feature in _ARM_FEATURES.items() if __cpu_features__.get(name)]
    return ",".join(filter(None, [codegen.get_host_cpu_features(), *arm]))
