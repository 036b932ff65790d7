"""Calls between kernels by address.

A hook is compiled once, by itself, where a routine is compiled again into each of its callers. So
the grower and the thread team can call code that they know nothing of, and compiling stays short.

Every hook here takes a pinned tuple, its state, and then three whole numbers. The tuple keeps the
addresses of its hooks in the field `hooks`, an array of one record.
"""

from typing import Any

from llvmlite import ir
from numba import types

from milliner_models.jit.compiling import I8, I64, intrinsic
from milliner_models.jit.kernel import Hook, compile_together

_NUMBERS = (types.int64,) * 3


def link_hooks(state: Any, state_type: Any, **hooks: Hook) -> None:
    """Compile each hook for this state, and write its address to `state.hooks` under its name.

    `state_type` is a `Pinned`'s `numba_type`, or `typeof(name)` of that for a tuple inside it.
    """
    compiled = compile_together(*((hook, (state_type, *_NUMBERS)) for hook in hooks.values()))
    for name, code in zip(hooks, compiled, strict=True):
        state.hooks[name] = code.address


@intrinsic
def address_of(_: Any, state: Any) -> Any:
    """Where a pinned tuple is, or one inside it. Code that passes this on needs no type for it."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], I64)

    return types.int64(state), build


@intrinsic
def call_hook(_: Any, hook: Any, state: Any, a: Any, b: Any, c: Any) -> Any:
    """`hook(state, a, b, c)`, where the hook and its state are given by their addresses."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        hook, state, *numbers = arguments
        given = [builder.inttoptr(state, I8.as_pointer()), *numbers]
        function = ir.FunctionType(ir.VoidType(), [each.type for each in given])
        builder.call(builder.inttoptr(hook, function.as_pointer()), given)

    return types.void(types.int64, types.int64, *_NUMBERS), build
