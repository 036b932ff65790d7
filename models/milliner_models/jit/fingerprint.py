"""A digest of everything that a kernel's machine code depends on.

numba looks only at the kernel's own file, so it would keep the code after a change to a routine
or a constant that comes from another.
"""

import functools
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding

from milliner_models.jit.compiling import cpu_features

# Their versions stand for their code.
_LIBRARIES = {"numba": numba, "llvmlite": llvmlite, "numpy": np}
# These give kernels options, types and operators, which the kernels use without naming them.
_TOOLS = "compiling.py", "kernel.py", "pointers.py", "vectors.py"


def fingerprint(function: Callable[..., Any], options: dict[str, Any]) -> str:
    # numba files the code under the path of its source.
    own = [function.__code__.co_filename, function, list(options.items())]
    facts = [*_setting(), *_describe(own, (), set())]
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()[:16]


@functools.cache
def _setting() -> list[str]:
    """What all kernels depend on."""
    versions = [sys.version, *(library.__version__ for library in _LIBRARIES.values())]
    cpu = [numba.config.CPU_NAME or binding.get_host_cpu_name(), cpu_features()]
    return [*versions, *cpu, *(_file_digest(Path(__file__).with_name(name)) for name in _TOOLS)]


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[str]:
    """Facts about a value, and about all that it refers to. Its user mentions these `names`."""
    value = inspect.unwrap(value) if callable(value) else value
    if isinstance(value, FunctionType | type | ModuleType) and _is_library(value):
        yield value.__name__
    elif isinstance(value, FunctionType):
        if value not in seen:
            seen.add(value)
            yield from _describe_function(value, seen)
    elif isinstance(value, ModuleType | type):
        yield f"{value.__name__} {getattr(value, '_fields', '')}"
        for name in names:
            if hasattr(value, name) and (value, name) not in seen:
                seen.add((value, name))
                yield from _describe(getattr(value, name), names, seen)
    elif isinstance(value, tuple | list):
        yield f"{len(value)} {getattr(value, '_fields', '')}"
        for item in value:
            yield from _describe(item, names, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, set | frozenset):
        yield repr(sorted(map(repr, value)))
    else:
        # A repr that holds an address would differ in every process.
        yield repr(value).partition(" at 0x")[0]


def _describe_function(function: FunctionType, seen: set[Any]) -> Iterator[str]:
    yield _file_digest(Path(function.__code__.co_filename))
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    yield from _describe([closure, function.__defaults__], (), seen)
    for code in _with_nested(function.__code__):
        # The file may have been replaced since it was imported.
        yield code.co_code.hex()
        constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
        used = [function.__globals__.get(name, name) for name in code.co_names]
        yield from _describe([constants, used], code.co_names, seen)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _is_library(value: FunctionType | type | ModuleType) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__
    package = module.partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names


@functools.cache
def _file_digest(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:  # Code that was typed in or frozen has no file.
        return ""
