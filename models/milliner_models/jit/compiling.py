"""What kernels are built from: routines, which are Python, and intrinsics, which write LLVM."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import binding, ir
from numba import config, extending

F = TypeVar("F", bound=Callable[..., Any])

I1, I8, I32, I64 = map(ir.IntType, (1, 8, 32, 64))

# In a kernel, `int` leaves a byte a byte and an unsigned number unsigned. This does not.
int64 = cast(Callable[[Any], int], np.int64)


def cpu_features() -> str:
    """Those that numba compiles for."""
    if config.CPU_FEATURES is not None:
        return str(config.CPU_FEATURES)
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on every platform.
        return ""


def routine(fastmath: set[str] | bool = False, inline: bool = False) -> Callable[[F], F]:
    """A function that kernels call. It allocates no array, and Python sees it unchanged."""
    # All are spelled out, because a routine would inherit the others from each of its callers.
    options = {"_nrt": False, "error_model": "numpy", "fastmath": fastmath, "forceinline": inline}
    return cast(Callable[[F], F], extending.register_jitable(no_cfunc_wrapper=True, **options))


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    """numba's decorator, in a form that mypy can follow."""
    return cast(Callable[..., Any], extending.intrinsic(define))


def call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    """Within an intrinsic, a call of one of LLVM's or of the C library's functions."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


def variable(builder: Any, kind: Any, count: int | None = None) -> Any:
    """Within an intrinsic, room on the stack. It is taken once, even if this is inside a loop."""
    with builder.goto_entry_block():
        return builder.alloca(kind, count)


@contextlib.contextmanager
def loop(builder: Any, stop: Any, step: int) -> Iterator[Any]:
    """Within an intrinsic, `for index in range(0, stop, step)`. Yields the index."""
    counter = variable(builder, stop.type)
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.store(stop.type(0), counter)
    builder.branch(test)
    builder.position_at_end(test)
    index = builder.load(counter)
    builder.cbranch(builder.icmp_signed("<", index, stop), body, after)
    builder.position_at_end(body)
    yield index
    builder.store(builder.add(index, stop.type(step)), counter)
    builder.branch(test)
    builder.position_at_end(after)
