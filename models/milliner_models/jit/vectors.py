"""Vectors of floats for kernels, which numba cannot keep in registers on its own.

They are LLVM's generic vectors, so they compile for any processor. Positions count elements from
the start of a C-ordered array of any shape, or from a pointer.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from milliner_models.jit.compiling import I1, I32, call, cpu_features, variable
from milliner_models.jit.pointers import LINE, Pointer, start_of
from milliner_models.spec.arrays import Array

_FEATURES = cpu_features()

# How many float32 values one register holds, and how many registers there are.
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
DOUBLES = LANES // 2
REGISTERS = 16 if binding.get_process_triple().startswith("x86") and LANES < 16 else 32
CACHE_LINE = LINE // 4

# In two parts, the first so short that its whole multiples are exact.
_LN_2 = 0.693359375, -2.1219444005469057e-4


def aligned_zeros(*shape: int) -> Array:
    """Float32 that starts on a cache line."""
    size = math.prod(shape)
    space = np.zeros(size + CACHE_LINE, np.float32)
    start = -space.ctypes.data // 4 % CACHE_LINE
    return space[start : start + size].reshape(shape)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, dtype: Any) -> None:
        self.width, self.dtype = width, dtype
        super().__init__(f"Vector{width}x{dtype}")


@register_model(_Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
    return compiled


def _repeated(builder: Any, value: Any, width: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, width)(None), value, I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(I32, width)(None))


def _suffix(kind: Any) -> str:
    """What LLVM adds to a function's name for this type of vector."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def _converted(builder: Any, vector: Any, kind: Any) -> Any:
    if vector.type == kind:
        return vector
    return (builder.fpext if kind.element == ir.DoubleType() else builder.fptrunc)(vector, kind)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    start = start_of(context, builder, signature.args[0], arguments[0])
    return builder.bitcast(builder.gep(start, [arguments[1]]), kind.as_pointer())


def _first(builder: Any, count: Any, width: int) -> Any:
    places = ir.VectorType(I32, width)(list(range(width)))
    return builder.icmp_signed("<", places, _repeated(builder, builder.trunc(count, I32), width))


def _zeros_of(dtype: Any) -> Callable[..., Any]:
    def typer(_: Any, width: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return context.get_value_type(signature.return_type)(None)

        return _Vector(width.literal_value, dtype)(width), build

    return _primitive(typer)


zeros, double_zeros = _zeros_of(types.float32), _zeros_of(types.float64)


@_primitive
def width_of(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(types.intp)(vector.width)

    return types.intp(vector), build


@_primitive
def repeat(_: Any, value: Any, like: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, arguments[0], like.width)

    return like(like.dtype, like), build


@_primitive
def on_stack(_: Any, count: Any) -> Any:
    """Room for a fixed number of float32, from the start of a cache line."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = variable(builder, ir.FloatType(), count.literal_value)
        room.align = LINE
        return room

    return Pointer(types.float32)(count), build


@_primitive
def load(_: Any, array: Any, at: Any, count: Any, rest: Any) -> Any:
    """Up to `count` elements, in the precision of `rest`, which fills the places left over."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count, others, width = arguments[2], arguments[3], rest.width
        kind = ir.VectorType(context.get_value_type(array.dtype), width)
        address = _address(context, builder, signature, arguments, kind)
        result = variable(builder, others.type)
        # Some processors have no masked moves, and emulating them is slow.
        with builder.if_else(builder.icmp_signed(">=", count, count.type(width))) as branches:
            with branches[0]:
                whole = builder.load(address, align=4)
                builder.store(_converted(builder, whole, others.type), result)
            with branches[1]:
                mask = _first(builder, count, width)
                operands = [address, I32(4), mask, _converted(builder, others, kind)]
                some = call(builder, f"llvm.masked.load.{_suffix(kind)}.p0", kind, *operands)
                builder.store(_converted(builder, some, others.type), result)
        return builder.load(result)

    return rest(array, types.intp, types.intp, rest), build


@_primitive
def store(_: Any, array: Any, at: Any, count: Any, vector: Any) -> Any:
    """Writes up to `count` elements, in the array's precision."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        count, width = arguments[2], vector.width
        kind = ir.VectorType(context.get_value_type(array.dtype), width)
        value = _converted(builder, arguments[3], kind)
        address = _address(context, builder, signature, arguments, kind)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(width))) as branches:
            with branches[0]:
                builder.store(value, address, align=4)
            with branches[1]:
                operands = [value, address, I32(4), _first(builder, count, width)]
                call(builder, f"llvm.masked.store.{_suffix(kind)}.p0", ir.VoidType(), *operands)

    return types.void(array, types.intp, types.intp, vector), build


@_primitive
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return a(a, b, then, otherwise), build


@_primitive
def root(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        return call(builder, f"llvm.sqrt.{_suffix(kind)}", kind, *arguments)

    return vector(vector), build


@_primitive
def exp(_: Any, vector: Any) -> Any:
    """For values up to 0, to within a few units in the last place. It never gives a denormal."""
    bits = vector.dtype.bitwidth
    fraction, bias, terms = (52, 1023, 13) if bits == 64 else (23, 127, 8)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, kind = arguments[0], arguments[0].type
        integers = ir.VectorType(ir.IntType(bits), vector.width)

        def each(value: float, of: Any = kind) -> Any:
            return of([value] * vector.width)

        def times_plus(a: Any, b: Any, c: Any) -> Any:
            return call(builder, f"llvm.fmuladd.{_suffix(kind)}", kind, a, b, c)

        vanishes = builder.fcmp_ordered("<", x, each((2 - bias) * math.log(2)))
        # x = n ln 2 + r. Adding this rounds n, and leaves the exponent of 2^n in the low bits.
        shift = each(1.5 * 2**fraction + bias)
        shifted = times_plus(x, each(1 / math.log(2)), shift)
        n, r = builder.fsub(shifted, shift), x
        for part in _LN_2:
            r = times_plus(n, each(-part), r)
        series = each(1 / math.factorial(terms - 1))
        for term in reversed(range(terms - 1)):
            series = times_plus(series, r, each(1 / math.factorial(term)))
        power = builder.shl(builder.bitcast(shifted, integers), each(fraction, integers))
        result = builder.fmul(series, builder.bitcast(power, kind))
        return builder.select(vanishes, kind(None), result)

    return vector(vector), build


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def typer(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = arguments[0]
            while half := value.type.count // 2:
                orders = (ir.VectorType(I32, half)([*range(at, at + half)]) for at in (0, half))
                value = combine(builder, *(builder.shuffle_vector(value, value, o) for o in orders))
            return builder.extract_element(value, I32(0))

        return vector.dtype(vector), build

    return _primitive(typer)


sum_of = _reduction(lambda builder, a, b: builder.fadd(a, b))
greatest_of = _reduction(
    lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a)
)


@_primitive
def nonzero_bits(_: Any, vector: Any) -> Any:
    """An int64 with a bit for each of up to 64 elements."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_unordered("!=", arguments[0], arguments[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.width)), ir.IntType(64))

    return types.int64(vector), build


@_primitive
def lowest_bit(_: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], I1(1))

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
                builder.shuffle_vector(rows[i], rows[i + half], ir.VectorType(I32, LANES)(order))
                for i in range(half)
                for order in zips
            ]
        for row, address in zip(rows, addresses(*arguments[3:]), strict=True):
            builder.store(row, address, align=4)

    return types.void(source, types.intp, types.intp, source, types.intp, types.intp), build


def _define(operation: Callable[..., Any], instruction: str) -> None:
    def typer(a, b):  # type: ignore[no-untyped-def]  # numba reads this signature
        return a if isinstance(a, _Vector) and a == b else None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])

    type_callable(operation)(lambda context: typer)
    lower_builtin(operation, _Vector, _Vector)(build)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
