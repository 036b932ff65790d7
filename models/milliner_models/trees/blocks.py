"""Takes a whole tile of rows through a block of splits with vector instructions.

Comparing every row with all of a block's splits is cheaper than following each row's own path.
The vectors are LLVM's portable ones, which it maps onto whatever the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from milliner_models.trees.layout import BLOCK_SPLITS, LANES

_WORD = ir.IntType(32)
_VECTOR = ir.VectorType(_WORD, LANES)


@intrinsic  # type: ignore[untyped-decorator]
def descend(_: Any, at: Any, slot: Any, keys: Any, tile: Any, blocks: Any, block: Any) -> Any:
    """Move each of `at[slot:][:LANES]` that is at the top of `blocks[block:]` to below it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def start(index: int) -> Any:
            array = context.make_array(signature.args[index])(context, builder, arguments[index])
            return builder.gep(array.data, [arguments[index + 1]])

        def vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, _VECTOR.as_pointer())

        def word(index: int) -> Any:
            return builder.load(builder.gep(record, [_WORD(index)]))

        def repeated(index: int) -> Any:
            first = builder.insert_element(_VECTOR(ir.Undefined), word(index), _WORD(0))
            return builder.shuffle_vector(first, first, _VECTOR(None))

        def below(split: int) -> Any:
            if split >= BLOCK_SPLITS:
                return repeated(1 + BLOCK_SPLITS + split)
            left, right = below(2 * split + 1), below(2 * split + 2)
            column = builder.gep(columns, [word(1 + BLOCK_SPLITS + split)])
            found = builder.load(vector(column), align=4)
            return builder.select(builder.icmp_signed(">", found, repeated(1 + split)), right, left)

        places, columns, record = vector(start(0)), start(2), start(4)
        moved, before = below(0), builder.load(places, align=4)
        at_top = builder.icmp_signed("==", before, repeated(0))
        builder.store(builder.select(at_top, moved, before), places, align=4)

    return types.void(at, types.intp, keys, types.intp, blocks, types.intp), generate
