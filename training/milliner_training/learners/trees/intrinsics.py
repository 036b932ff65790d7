"""What the grower's kernels need beyond numba: hooks, atomics and a few instructions.

Everything here is portable LLVM.
"""

from typing import Any

from llvmlite import ir
from numba import types

from milliner_models.jit.compiling import I1, I8, I32, I64, call, intrinsic

FLAGS = 64

_HOOK_NUMBERS = [types.int64] * 4


@intrinsic
def call_hook(_: Any, address: Any, work: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Calls the `hook` at this address with `work` and four whole numbers."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address, *given = arguments
        function = ir.FunctionType(ir.VoidType(), [each.type for each in given])
        builder.call(builder.inttoptr(address, function.as_pointer()), given)

    return types.void(types.int64, work, *_HOOK_NUMBERS), build


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = builder.bitcast(arguments[0], I8.as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    return types.void(pointer), build


@intrinsic
def take_flags(_: Any, flags: Any) -> Any:
    """Clear `FLAGS` bytes, and return a bit for each that was set."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        zeros = ir.Constant(ir.VectorType(I8, FLAGS), None)
        address = builder.bitcast(arguments[0], zeros.type.as_pointer())
        found = builder.icmp_unsigned("!=", builder.load(address, align=1), zeros)
        builder.store(zeros, address, align=1)
        return builder.bitcast(found, I64)

    return types.int64(flags), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, a: builder.cttz(a[0], I1(0))


@intrinsic
def acquire(_: Any, word: Any) -> Any:
    """Read an int64, and see all that its writer did before `release`."""
    return types.int64(word), lambda _c, builder, _s, a: builder.load_atomic(a[0], "acquire", 8)


@intrinsic
def release(_: Any, word: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store_atomic(arguments[1], arguments[0], "release", 8)

    return types.void(word, types.int64), build


@intrinsic
def exchange(_: Any, word: Any, expected: Any, value: Any) -> Any:
    """Whether the int64 was `expected`, in which case it is now `value`."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*arguments, "acq_rel", "acquire"), 1)

    return types.boolean(word, types.int64, types.int64), build


@intrinsic
def yield_core(_: Any) -> Any:
    return types.int32(), lambda _c, builder, _s, _a: call(builder, "sched_yield", I32)
