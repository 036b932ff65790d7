"""Vectors of float32 for kernels, which numba cannot keep in registers on its own.

They are LLVM's generic vectors, so they compile for any processor. Positions count elements from
the start of a C-ordered array of any shape.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

# How many floats one register holds, and how many registers there are.
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
REGISTERS = 32 if "+avx512f" in _FEATURES or "+sse2" not in _FEATURES else 16

_INT = ir.IntType(32)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector{width}")


@register_model(_Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.width))


def _primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
    return compiled


def _repeated(builder: Any, value: Any, width: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, width)(None))


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.as_pointer())


def _first(builder: Any, count: Any, width: int) -> Any:
    places = ir.VectorType(_INT, width)(list(range(width)))
    return builder.icmp_signed("<", places, _repeated(builder, builder.trunc(count, _INT), width))


@_primitive
def zeros(_: Any, width: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Vector(width.literal_value)(width), build


@_primitive
def width_of(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.intp, vector.width)

    return types.intp(vector), build


@_primitive
def repeat(_: Any, value: Any, like: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, arguments[0], like.width)

    return like(types.float32, like), build


@_primitive
def element(_: Any, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(array.dtype)
        return builder.load(_address(context, builder, signature, arguments, kind))

    return array.dtype(array, types.intp), build


@_primitive
def load(_: Any, array: Any, at: Any, count: Any, like: Any) -> Any:
    """Up to `count` elements, and zeros for the rest."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, count = context.get_value_type(like), arguments[2]
        address = _address(context, builder, signature, arguments, kind)
        result = cgutils.alloca_once(builder, kind)
        # Some processors have no masked moves, and emulating them is slow.
        with builder.if_else(builder.icmp_signed(">=", count, count.type(like.width))) as branches:
            with branches[0]:
                builder.store(builder.load(address, align=4), result)
            with branches[1]:
                operands = [address, _INT(4), _first(builder, count, like.width), kind(None)]
                name = f"llvm.masked.load.v{like.width}f32.p0"
                builder.store(_call(builder, name, kind, operands), result)
        return builder.load(result)

    return like(array, types.intp, types.intp, like), build


@_primitive
def store(_: Any, array: Any, at: Any, count: Any, vector: Any) -> Any:
    """Writes up to `count` elements."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        count, value, width = arguments[2], arguments[3], vector.width
        address = _address(context, builder, signature, arguments, value.type)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(width))) as branches:
            with branches[0]:
                builder.store(value, address, align=4)
            with branches[1]:
                operands = [value, address, _INT(4), _first(builder, count, width)]
                _call(builder, f"llvm.masked.store.v{width}f32.p0", ir.VoidType(), operands)

    return types.void(array, types.intp, types.intp, vector), build


@_primitive
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return a(a, b, then, otherwise), build


@_primitive
def root(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.sqrt.v{vector.width}f32", arguments[0].type, list(arguments))

    return vector(vector), build


@_primitive
def nonzero_bits(_: Any, vector: Any) -> Any:
    """An int64 with a bit for each of 64 elements."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_unordered("!=", arguments[0], arguments[0].type(None))
        return builder.bitcast(flags, ir.IntType(64))

    return types.int64(vector), build


@_primitive
def lowest_bit(_: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), build


@_primitive
def flip_square(_: Any, source: Any, at: Any, step: Any, target: Any, to: Any, stride: Any) -> Any:
    """Transposes LANES x LANES elements, whose rows are `step` apart and end `stride` apart."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind, half = ir.VectorType(ir.FloatType(), LANES), LANES // 2

        def addresses(array: Any, start: Any, gap: Any) -> list[Any]:
            starts = (builder.add(start, builder.mul(gap, gap.type(i))) for i in range(LANES))
            return [_address(context, builder, signature, (array, at), kind) for at in starts]

        rows = [builder.load(address, align=4) for address in addresses(*arguments[:3])]
        zips = [[first + i // 2 + i % 2 * LANES for i in range(LANES)] for first in (0, half)]
        # Each perfect shuffle moves one bit of the row number into the column number.
        for _ in range(half.bit_length()):
            rows = [
                builder.shuffle_vector(rows[i], rows[i + half], ir.VectorType(_INT, LANES)(order))
                for i in range(half)
                for order in zips
            ]
        for row, address in zip(rows, addresses(*arguments[3:]), strict=True):
            builder.store(row, address, align=4)

    return types.void(source, types.intp, types.intp, source, types.intp, types.intp), build


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @_primitive
    def apply(_: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return a(a, b), build

    def choose(a, b):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda a, b: apply(a, b)) if isinstance(a, _Vector) and a == b else None

    overload(operation)(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
