"""Takes a whole tile of rows through a block of splits with vector instructions.

Comparing every row with all of a block's splits is cheaper than following each row's own path.
The vectors are LLVM's portable ones, which it maps onto whatever the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from milliner_models.engines.native.trees.tops import BLOCK_SIZE, BLOCK_SPLITS, LANES
from milliner_models.jit.compiling import I32

_VECTOR = ir.VectorType(I32, LANES)
# Where a block's record has the references below it, and each kind of entry for its splits.
_BELOW = 1
_THRESHOLD, _COLUMN, _MASK = range(BLOCK_SPLITS + 2, BLOCK_SIZE, BLOCK_SPLITS)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def descend(_: Any, at: Any, tile: Any, block: Any, masked: Any) -> Any:
    """Move each of the `LANES` references in `at` that is at the top of the block to below it.

    `masked` is a constant. It may be False, which is faster, if the block has no sets.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        def vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, _VECTOR.as_pointer())

        def word(index: int) -> Any:
            return builder.load(builder.gep(record, [I32(index)]))

        def repeated(index: int) -> Any:
            first = builder.insert_element(_VECTOR(ir.Undefined), word(index), I32(0))
            return builder.shuffle_vector(first, first, _VECTOR(None))

        def goes_right(split: int) -> Any:
            column = vector(builder.gep(columns, [word(_COLUMN + split)]))
            found = builder.load(column, align=4)
            if masked.literal_value:
                found = builder.and_(found, repeated(_MASK + split))
            return builder.icmp_signed(">", found, repeated(_THRESHOLD + split))

        def below(split: int) -> Any:
            if split >= BLOCK_SPLITS:
                return repeated(_BELOW + split - BLOCK_SPLITS)
            left, right = below(2 * split + 1), below(2 * split + 2)
            return builder.select(goes_right(split), right, left)

        places, columns, record = vector(arguments[0]), arguments[1], arguments[2]
        moved, before = below(0), builder.load(places, align=4)
        at_top = builder.icmp_signed("==", before, repeated(0))
        builder.store(builder.select(at_top, moved, before), places, align=4)

    return types.void(at, tile, block, masked), generate
