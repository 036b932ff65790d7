"""Spans of time for a block of paths, as LLVM vectors that compile for any processor.

Spans are a block of first times and then a block of end times, all int16.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from milliner_models.explanations.paths import BLOCK
from milliner_models.jit.compiling import I1, I64, intrinsic

_TIMES = ir.VectorType(ir.IntType(16), BLOCK)


def _narrowing(bound: int, comparison: str) -> Callable[..., Any]:
    def typer(_: Any, spans: Any, times: Any, strays: Any, out: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            spans, times, strays, out = arguments

            def address(start: Any, block: int) -> Any:
                first = builder.gep(start, [I64(block * BLOCK)])
                return builder.bitcast(first, _TIMES.as_pointer())

            span = [builder.load(address(spans, block), align=2) for block in (0, 1)]
            is_stray = builder.bitcast(strays, ir.VectorType(I1, BLOCK))
            turn = builder.select(is_stray, builder.load(address(times, 0), align=2), _TIMES(None))
            narrows = builder.icmp_signed(comparison, turn, span[bound])
            span[bound] = builder.select(narrows, turn, span[bound])
            for block, vector in enumerate(span):
                builder.store(vector, address(out, block), align=2)
            return builder.bitcast(builder.icmp_signed("<", *span), I64)

        return types.int64(spans, times, types.int64, out), build

    return intrinsic(typer)


# `(spans, times, strays, out)`. A path with a bit in `strays` turns at its time, and any other
# at 0. These write the part of each span from that turn on, or before it, and give a bit for each
# path whose part is not empty.
from_turn, before_turn = _narrowing(0, ">"), _narrowing(1, "<")
