"""Sums of rows as whole numbers, and the search for the best cut through them.

A row is one int64, with its gradient (or weighted target) in the high half and its hessian (or
weight) in the low half, so one addition sums both. Whole numbers add to the same total in any
order, which is why the number of threads cannot change a model.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from milliner_models.jit.compiling import I32, I64, call, intrinsic, loop, routine, variable

# `best_cut` may read this far past its last sum.
LANES = 16
NO_SCORE = -1.0

_ROOM = 2.0**30
_EXPONENT = 0x7FF << 52


class Rule(NamedTuple):
    """A node's packed `total`, the L2 penalty, and the least hessian that a child may have."""

    total: int
    ridge: float
    least: int


@routine()
def scale_for(total: float) -> float:
    """The power of two that makes the most of half an int64 for magnitudes with this total."""
    bits = np.float64(_ROOM / max(total, 1e-290)).view(np.int64)
    return float(np.int64(bits & _EXPONENT).view(np.float64))


@routine()
def pack(gradient: float, hessian: float, weight: float) -> int:
    """Rounds before it weighs, so that a whole weight is exactly that many rows."""
    high = np.int32(np.rint(np.rint(gradient) * np.float64(weight)))
    low = np.int32(np.rint(max(np.rint(hessian), np.float32(1)) * np.float64(weight)))
    return int((np.int64(high) << 32) + max(np.int64(low), np.int64(weight > 0)))


@routine()
def gradient_of(packed: int) -> int:
    return packed >> 32


@routine()
def hessian_of(packed: int) -> int:
    return packed & 0xFFFFFFFF


@intrinsic
def best_cut(_: Any, sums: Any, count: Any, extra: Any, rule: Any) -> Any:
    """The best score, and its first place i, of the cuts that send `sums[i] + extra` left.

    With a and b the children's hessians plus the ridge, and m = G / (a + b), the score is
    (G_left - m a)² / (a b). Times (a + b), that is G_left² / a + G_right² / b less a constant,
    but in a form that float32 can hold. It is `NO_SCORE` if the rule allows no cut.
    """
    floats, halves = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(I32, LANES)
    wholes = ir.VectorType(I64, LANES)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def spread(value: Any) -> Any:
            one = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, I32(0))
            return builder.shuffle_vector(one, one, halves(None))

        def unpack(packed: Any) -> tuple[Any, Any]:
            high = builder.trunc(builder.ashr(packed, wholes([32] * LANES)), halves)
            return builder.sitofp(high, floats), builder.trunc(packed, halves)

        sums, count, extra, rule = arguments
        total, ridge, least = (builder.extract_value(rule, field) for field in range(3))
        ridge = spread(builder.fptrunc(ridge, ir.FloatType()))
        least, limit = spread(builder.trunc(least, I32)), spread(builder.trunc(count, I32))
        gradient, hessian = unpack(spread(total))
        both = builder.fadd(builder.sitofp(hessian, floats), builder.fadd(ridge, ridge))
        mean = builder.fdiv(gradient, both)
        best, where = variable(builder, floats), variable(builder, halves)
        builder.store(floats([NO_SCORE] * LANES), best)
        builder.store(halves(None), where)

        with loop(builder, count, LANES) as start:
            address = builder.bitcast(builder.gep(sums, [start]), wholes.as_pointer())
            left_gradient, left = unpack(builder.add(builder.load(address, align=8), spread(extra)))
            right = builder.sub(hessian, left)
            a, b = (builder.fadd(builder.sitofp(side, floats), ridge) for side in (left, right))
            excess = builder.fsub(left_gradient, builder.fmul(mean, a))
            score = builder.fdiv(builder.fmul(excess, excess), builder.fmul(a, b))
            places = builder.add(spread(builder.trunc(start, I32)), halves(list(range(LANES))))
            better = builder.fcmp_ordered(">", score, builder.load(best))
            for test in (("<", places, limit), (">=", left, least), (">=", right, least)):
                better = builder.and_(better, builder.icmp_signed(*test))
            builder.store(builder.select(better, score, builder.load(best)), best)
            builder.store(builder.select(better, places, builder.load(where)), where)

        # Positive floats are ordered as their bits are.
        bits = builder.bitcast(builder.load(best), halves)
        top = call(builder, f"llvm.vector.reduce.smax.v{LANES}i32", I32, bits)
        at_top = builder.icmp_signed("==", bits, spread(top))
        places = builder.select(at_top, builder.load(where), limit)
        place = call(builder, f"llvm.vector.reduce.smin.v{LANES}i32", I32, places)
        score = builder.fpext(builder.bitcast(top, ir.FloatType()), ir.DoubleType())
        return context.make_tuple(builder, signature.return_type, [score, builder.sext(place, I64)])

    return types.Tuple([types.float64, types.int64])(sums, types.int64, types.int64, rule), build
