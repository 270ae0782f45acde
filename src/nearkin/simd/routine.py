"""Compiles generated code into a routine: a machine function that Python and kernels call by address.

A routine compiles in hundredths of a second, so each metric, value type and instruction set gets its own,
while the Numba kernels that drive them, which take seconds, compile once.
"""

import ctypes
import inspect
import math
from collections.abc import Callable
from typing import Any, Protocol

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import config

from nearkin.runtime import code_cache
from nearkin.runtime.cpu import cpu_features, cpu_name
from nearkin.runtime.jit import compiler_lock
from nearkin.simd.emit import I64, Code, Value

# Takes a Code and one int64 Value for each argument. May return an int64 Value.
Writer = Callable[..., Value | None]


def _arity(write: Writer) -> int:
    return len(inspect.signature(write).parameters) - 1


def generate_ir(write: Writer, machine: Any) -> str:
    """Run a writer, and return the LLVM IR of a module whose one function is named "routine"."""
    module = ir.Module()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    function = ir.Function(module, ir.FunctionType(I64, [I64] * _arity(write)), "routine")
    function.attributes.add("nounwind")
    code = Code(ir.IRBuilder(function.append_basic_block()))
    result = write(code, *(Value(code, argument) for argument in function.args))
    code.builder.ret(I64(0) if result is None else result.raw)
    return str(module)


def optimised_module(source: str, machine: Any) -> Any:
    module = llvm.parse_assembly(source)
    module.verify()
    # The code is vectorised and unrolled by hand. It only needs its variables in registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu_name(), cpu_features(), opt=2, jit=True)


def _object_code(write: Writer, machine: Any) -> bytes:
    """Compile a routine, or take it from the disk cache. Its IR is the key, which no edit can outdate."""
    source = generate_ir(write, machine)
    key = code_cache.key_of(source, optimised_module, _target_machine)
    object_code = code_cache.load(key)
    if object_code is None:
        object_code = machine.emit_object(optimised_module(source, machine))
        code_cache.save(key, object_code)
    return object_code


class Routine:
    """Machine code for this CPU. It lives as long as this object."""

    def __init__(self, write: Writer) -> None:
        with compiler_lock:
            machine = _target_machine()
            object_code = _object_code(write, machine)
            self._engine = llvm.create_mcjit_compiler(
                llvm.parse_assembly(""), machine, use_lmm=config.USE_LLVMLITE_MEMORY_MANAGER
            )
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
            self._engine.finalize_object()
            self.address: int = self._engine.get_function_address("routine")
        self._function = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * _arity(write))(self.address)

    def __call__(self, *arguments: np.ndarray | int | None) -> int:
        """Run without the GIL. An array stands for its address, and must be C-contiguous. None is 0."""
        return self._function(*[address(it) if isinstance(it, np.ndarray) else it or 0 for it in arguments])


class RoutineRecipe(Protocol):
    """A hashable description of a routine, whose `write` generates its code."""

    @property
    def write(self) -> Writer: ...

    def __hash__(self) -> int: ...


_routines: dict[RoutineRecipe, Routine] = {}


def compiled(recipe: RoutineRecipe) -> Routine:
    """Compile on first use. The routine then stays for the life of the process."""
    return _routines.get(recipe) or _routines.setdefault(recipe, Routine(recipe.write))


def address(array: np.ndarray) -> int:
    """The address of an array's first element."""
    if array.size and array.flags.writeable:  # faster than `ctypes.data`, and it refuses a strided array
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    return array.ctypes.data


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Like `np.empty`, but aligned to a cache line, so that no vector load spans two lines."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -address(memory) % 64)
