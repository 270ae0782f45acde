"""Digests a function together with all the code and constants that it can reach.

The digest is taken from the loaded objects and not from source files. So it describes the code that will
really be compiled, even if a file has changed since its import. Paths, line numbers, comments and unrelated
functions do not affect it.
"""

import dataclasses
import dis
import functools
import hashlib
import importlib
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numba
from llvmlite import ir
from numba.extending import is_jitted

# Their code is not followed: the key of a cache entry holds their versions.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_LITERALS = (type(None), type(...), bool, int, float, complex, str, bytes)
_METHODS = (FunctionType, staticmethod, classmethod, property, functools.cached_property)


def fingerprint(value: object) -> str:
    """Digest a value, such as a tuple of functions and settings. Every process gets the same digest."""
    return hashlib.sha256(repr(_describe(value, {})).encode()).hexdigest()


def _describe(value: Any, seen: dict[Any, int]) -> object:
    """Turn a value into nested lists of literals. A function or class that recurs becomes its number."""
    if type(value) in _LITERALS:
        return value
    if isinstance(value, (FunctionType, type)):
        if value in seen:
            return ["seen", seen[value]]
        seen[value] = len(seen)
    return [type(value).__name__, *[_describe(part, seen) for part in _parts(value)]]


def _parts(value: Any) -> Any:
    """List what determines the behaviour of a value."""
    match value:
        case tuple() | list():
            return [*getattr(value, "_fields", ()), *value]
        case dict():
            return value.items()
        case set() | frozenset():
            return sorted(map(fingerprint, value))
        case CodeType():
            return _code_parts(value)
        case type():
            return _class_parts(value)
        case ModuleType():
            return [value.__name__]
        case FunctionType() if not _is_library(value.__globals__.get("__name__", "")):
            return _function_parts(value)
        case MethodType():
            return value.__func__, value.__self__
        case property():
            return value.fget, value.fset
        case functools.cached_property():
            return [value.func]
        case numba.types.Type():
            return value.name, value.key
        case ir.Type():
            return [str(value)]
    if is_jitted(value):
        return value.py_func, value.targetoptions
    if hasattr(value, "__wrapped__"):  # a decorated function, such as an intrinsic
        return [value.__wrapped__]
    if dataclasses.is_dataclass(value):
        return type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))
    if hasattr(value, "__qualname__"):  # a library's function
        return getattr(value, "__module__", None), value.__qualname__
    return [value.__reduce_ex__(4)]  # what pickle would save


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _code_parts(code: CodeType, docstring: str | None = None) -> tuple[object, ...]:
    constants = [None if constant is docstring else constant for constant in code.co_consts]
    names = repr((code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars))
    arguments = code.co_argcount, code.co_kwonlyargcount, code.co_flags
    return code.co_code, code.co_exceptiontable, constants, names, *arguments


def _function_parts(function: FunctionType) -> Iterator[object]:
    yield from (function.__module__, function.__qualname__, function.__defaults__, function.__kwdefaults__)
    yield from _code_parts(function.__code__, function.__doc__)
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    variables, imports, attributes = _names_used(function.__code__)
    used = [function.__globals__[name] for name in variables if name in function.__globals__]
    used += [importlib.import_module(name) for name in imports]
    for value in used:  # the list grows: of one of our modules, only the attributes that are used matter
        yield value
        if isinstance(value, ModuleType) and not _is_library(value.__name__):
            members = [vars(value)[name] for name in attributes if name in vars(value)]
            used += [member for member in members if not any(member is other for other in used)]


@functools.cache
def _names_used(code: CodeType) -> tuple[list[str], list[str], list[str]]:
    """The global variables, imported modules and attributes that code, or a function inside it, names."""
    variables, imports, attributes = [], [], list(code.co_names)
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            variables.append(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            imports.append(instruction.argval)
        elif isinstance(instruction.argval, CodeType):
            for names, inner in zip(
                (variables, imports, attributes), _names_used(instruction.argval), strict=True
            ):
                names += inner
    return list(dict.fromkeys(variables)), imports, attributes


def _class_parts(cls: Any) -> Iterator[object]:
    yield from (cls.__module__, cls.__qualname__)
    if hasattr(cls, "_fields"):  # a named tuple, of which a kernel can use nothing else
        yield from (cls._fields, cls._field_defaults)
    elif not _is_library(cls.__module__):
        yield cls.__bases__
        for name, member in vars(cls).items():
            # Leave out Python's own records of the class: its docstring, annotations and so on.
            is_method = isinstance(member, _METHODS) and not name.startswith("__annotate")
            if is_method or not name.startswith(("__", "_abc_")):
                yield name, member
