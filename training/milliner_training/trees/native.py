"""What the grower's kernels need beyond numba: raw pointers, atomics and a few instructions.

A kernel turns its arrays into pointers once. A pointer is one word with no reference count and no
negative indices, which makes calls cheap and compiling several times as quick. In annotations a
pointer is still an `Array`. Everything here is portable LLVM.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

F = TypeVar("F", bound=Callable[..., Any])

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
FLAGS = 64
# numba's `int` leaves a byte a byte, and an unsigned number unsigned.
widen = cast(Callable[[Any], int], np.int64)

_HOOK_NUMBERS = [types.int64] * 4
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def routine(**options: Any) -> Callable[[F], F]:
    """A function that only kernels call. It cannot allocate."""
    return cast(Callable[[F], F], extending.register_jitable(**_OPTIONS, **options))


def hook(function: F) -> F:
    """A routine of `(work, a, b, c, d)`, the last four whole numbers, to be called by its address.

    numba optimises a routine again inside each of its callers, and theirs. This spares them that.
    """
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(define))


def call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


class _Pointer(types.CPointer):  # type: ignore[misc]
    """Unlike numba's own, it can be added to, and can point at records."""


extending.register_model(_Pointer)(extending.models.PointerModel)


def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return context.unpack_value(builder, signature.return_type, builder.gep(arguments[0], [index]))


@intrinsic
def _advance(_: Any, pointer: Any, items: Any) -> Any:
    return pointer(pointer, types.intp), lambda _c, builder, _s, a: builder.gep(a[0], [a[1]])


def _add(pointer: Any, items: Any) -> Any:
    if isinstance(pointer, _Pointer):
        return lambda pointer, items: _advance(pointer, items)
    return None


extending.lower_builtin(operator.getitem, _Pointer, types.Integer)(_read)
extending.overload(operator.add, jit_options=_OPTIONS, strict=False)(_add)


@intrinsic
def pointers(_: Any, given: Any) -> Any:
    """A contiguous array, or nested named tuples of them, with a pointer for each array."""

    def retype(kind: Any) -> Any:
        if isinstance(kind, types.BaseNamedTuple):
            return types.BaseTuple.from_types([retype(part) for part in kind], kind.instance_class)
        return _Pointer(kind.dtype) if isinstance(kind, types.Array) else kind

    def convert(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseNamedTuple):
            parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
            converted = [convert(context, builder, *part) for part in parts]
            return context.make_tuple(builder, retype(kind), converted)
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        return value

    return retype(given)(given), lambda context, builder, _, a: convert(context, builder, given, *a)


@intrinsic
def address_of(_: Any, hook: Any, work: Any) -> Any:
    compiled = hook.dispatcher.get_compile_result(types.void(work, *_HOOK_NUMBERS))

    def build(context: Any, builder: Any, *_: Any) -> Any:
        context.add_linking_libs([compiled.library])
        return builder.ptrtoint(context.declare_function(builder.module, compiled.fndesc), I64)

    return types.int64(hook, work), build


@intrinsic
def call_hook(_: Any, address: Any, work: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        convention, kinds = context.call_conv, signature.args[1:]
        pointer = convention.get_function_type(types.void, kinds).as_pointer()
        function = builder.inttoptr(arguments[0], pointer)
        convention.call_function(builder, function, types.void, kinds, arguments[1:])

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
    return types.int64(types.int64), lambda _c, builder, _s, a: builder.cttz(
        a[0], cgutils.false_bit
    )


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
