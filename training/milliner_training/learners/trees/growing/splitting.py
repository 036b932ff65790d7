"""What a split is, and the scan for the best cut through a column's cumulative sums."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from milliner_models.jit.compiling import I32, I64, call, intrinsic, loop, routine, variable
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import LAST_BIN
from milliner_training.learners.trees.growing.packed_sums import HESSIAN_BITS, hessian_of

# `best_cut` scores this many cuts at once, so it may read this far past its last sum.
LANES = 16
# This stands for the score or the gain of no split. A real one is never negative.
NO_SPLIT = -1.0
NO_BIN = -1

# The best split that one thread has found so far for a node.
SPLIT_INFO = np.dtype(
    [
        ("score", np.float64),
        ("left_sums", np.int64),  # the packed sums of the rows that go left
        ("column", np.int32),
        ("threshold_bin", np.int32),  # of a numeric column, the last bin that goes left
        ("category_count", np.int32),  # of a categorical column, how many bins go left
        ("gaps_left", np.bool_),
        ("padding", np.int64, 6),  # keeps two threads' records off one cache line
    ],
    align=True,
)

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT32S = ir.VectorType(I32, LANES)
_INT64S = ir.VectorType(I64, LANES)


class SplitContext(NamedTuple):
    """What scoring a cut needs to know of its node, in the units of packed sums."""

    sums: int
    reg_lambda: float
    min_child_hessian: int


@routine()
def record_threshold(
    best: Any, below: int, above: int, left_sums: int, gap_sums: int, node_sums: int
) -> None:
    """Make `best` the cut midway between the occupied bins `below` and `above`.

    If `above` is `NO_BIN`, every number goes left. `left_sums` leaves out the gaps, whose side
    `best.gaps_left` must already give.
    """
    best.threshold_bin = LAST_BIN if above == NO_BIN else (below + above - 1) // 2
    best.category_count = 0
    best.left_sums = left_sums + gap_sums if best.gaps_left else left_sums
    if gap_sums == 0:
        # The node has no gaps to learn from, so any that come later follow the heavier side.
        best.gaps_left = 2 * hessian_of(left_sums) > hessian_of(node_sums)


@routine(inline=True)
def best_threshold_cut(
    cumulative: Array, count: int, gap_sums: int, gaps_left: int, context: SplitContext, slope: int
) -> tuple[float, int]:
    """`best_cut` for a numeric column. The cut that leaves the gaps alone may slope either way."""
    score, place = best_cut(cumulative, count, gap_sums if gaps_left else 0, context, slope)
    if slope and gap_sums and count and not gaps_left:
        apart, _ = best_cut(cumulative + (count - 1), 1, 0, context, 0)
        if apart > score:
            return apart, count - 1
    return score, place


@intrinsic
def best_cut(_: Any, cumulative: Any, count: Any, extra: Any, context: Any, slope: Any) -> Any:
    """The best score, and its first place, of the cuts that send `cumulative[i] + extra` left.

    It is this loop, for `LANES` places at once and in float32:

        for i in range(count):
            G_left, H_left = unpack(cumulative[i] + extra)
            if min(H_left, H - H_left) >= min_child_hessian:
                a, b = H_left + reg_lambda, H - H_left + reg_lambda
                score = (G_left - a * G / (a + b)) ** 2 / (a * b)

    Times (a + b), the score is the usual G_left² / a + G_right² / b less a constant. This form
    subtracts no large squares, so float32 can hold it. It is `NO_SPLIT` if no cut is allowed.

    A `slope` of 1 allows only cuts whose mean gradient is higher on the right, and -1 on the left.
    """

    def build(numba_context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cumulative, count, extra, context, slope = arguments
        fields = len(SplitContext._fields)
        node = SplitContext(*(builder.extract_value(context, i) for i in range(fields)))
        reg_lambda = _splat(builder, builder.fptrunc(node.reg_lambda, ir.FloatType()))
        least = _splat(builder, builder.trunc(node.min_child_hessian, I32))
        stop, extra = _splat(builder, builder.trunc(count, I32)), _splat(builder, extra)
        gradient, hessian = _unpack(builder, _splat(builder, node.sums))
        both = builder.fadd(builder.sitofp(hessian, _FLOATS), builder.fadd(reg_lambda, reg_lambda))
        mean = builder.fdiv(gradient, both)

        # Each lane keeps the best of the places that it has seen.
        best_scores, best_places = variable(builder, _FLOATS), variable(builder, _INT32S)
        builder.store(_FLOATS([NO_SPLIT] * LANES), best_scores)
        builder.store(_INT32S(None), best_places)

        def score_from(start: Any, is_sloped: bool) -> None:
            address = builder.bitcast(builder.gep(cumulative, [start]), _INT64S.as_pointer())
            left_sums = builder.add(builder.load(address, align=8), extra)
            left_gradient, left = _unpack(builder, left_sums)
            right = builder.sub(hessian, left)
            a, b = (builder.fadd(builder.sitofp(h, _FLOATS), reg_lambda) for h in (left, right))
            excess = builder.fsub(left_gradient, builder.fmul(mean, a))
            scores = builder.fdiv(builder.fmul(excess, excess), builder.fmul(a, b))
            first = _splat(builder, builder.trunc(start, I32))
            places = builder.add(first, _INT32S(list(range(LANES))))
            is_better = builder.fcmp_ordered(">", scores, builder.load(best_scores))
            for test in (("<", places, stop), (">=", left, least), (">=", right, least)):
                is_better = builder.and_(is_better, builder.icmp_signed(*test))
            if is_sloped:
                signed = builder.fmul(excess, builder.sitofp(_splat(builder, slope), _FLOATS))
                is_better = builder.and_(
                    is_better, builder.fcmp_ordered("<", signed, _FLOATS(None))
                )
            for found, kept in ((scores, best_scores), (places, best_places)):
                builder.store(builder.select(is_better, found, builder.load(kept)), kept)

        with builder.if_else(builder.icmp_signed("==", slope, I64(0))) as branches:
            for branch, is_sloped in zip(branches, (False, True), strict=True):
                with branch, loop(builder, count, LANES) as start:
                    score_from(start, is_sloped)

        best = _best_lane(builder, builder.load(best_scores), builder.load(best_places), stop)
        return numba_context.make_tuple(builder, signature.return_type, best)

    score_and_place = types.Tuple([types.float64, types.int64])
    return score_and_place(cumulative, types.int64, types.int64, context, types.int64), build


def _splat(builder: Any, value: Any) -> Any:
    """A vector with the value in every lane."""
    one = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, I32(0))
    return builder.shuffle_vector(one, one, _INT32S(None))


def _unpack(builder: Any, packed: Any) -> tuple[Any, Any]:
    """The gradients as floats, and the hessians as whole numbers."""
    gradients = builder.trunc(builder.ashr(packed, _INT64S([HESSIAN_BITS] * LANES)), _INT32S)
    return builder.sitofp(gradients, _FLOATS), builder.trunc(packed, _INT32S)


def _best_lane(builder: Any, scores: Any, places: Any, stop: Any) -> list[Any]:
    """The highest score, and the lowest place that has it."""
    # Positive floats are ordered as their bits are.
    bits = builder.bitcast(scores, _INT32S)
    top = call(builder, f"llvm.vector.reduce.smax.v{LANES}i32", I32, bits)
    places = builder.select(builder.icmp_signed("==", bits, _splat(builder, top)), places, stop)
    place = call(builder, f"llvm.vector.reduce.smin.v{LANES}i32", I32, places)
    score = builder.fpext(builder.bitcast(top, ir.FloatType()), ir.DoubleType())
    return [score, builder.sext(place, I64)]
