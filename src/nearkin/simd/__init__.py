"""Generates vector (SIMD) code with LLVM, for the CPU in use.

`emit` writes LLVM IR with Python's operators. `routine` compiles such code into a function that is called by
address, and `intrinsics` inlines it into Numba kernels. `isa` describes each instruction set. The other
modules are the generated code itself.
"""
