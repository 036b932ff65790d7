"""A block: three complete levels of a tree, which a whole tile of rows goes through at once.

Testing every row against all seven splits with vector instructions is cheaper than following each
row's own path. Nodes are numbered level by level, so `s` has the children `2s + 1` and `2s + 2`:

                      0                    <- `top` is this split's position
              1               2
          3       4       5       6        <- thresholds[s], columns[s], masks[s]
        0   1   2   3   4   5   6   7      <- exits[e]: the position at which a row comes out

A row goes right at `s` if `key & masks[s] > thresholds[s]`. A split on a number has a mask of all
ones. A split on a set reads a direction column, with the set's bit as its mask and 0 as its
threshold. Where the tree has a leaf inside a block, all the exits below it are that leaf.

The vectors are LLVM's portable ones, which it maps onto whatever the processor has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from milliner_models.engines.native.trees.tiles import TILE_ROWS
from milliner_models.jit.compiling import I32

BLOCK_DEPTH = 3
BLOCK_EXITS = 2**BLOCK_DEPTH
BLOCK_SPLITS = BLOCK_EXITS - 1

BLOCK = np.dtype(
    [
        ("top", np.int32),
        ("exits", np.int32, BLOCK_EXITS),
        ("thresholds", np.int32, BLOCK_SPLITS),
        ("columns", np.int32, BLOCK_SPLITS),
        ("masks", np.int32, BLOCK_SPLITS),
    ],
    align=True,
)

# One int32 for each row of a tile.
_VECTOR = ir.VectorType(I32, TILE_ROWS)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def descend_block(_: Any, positions: Any, tile: Any, block: Any, use_masks: Any) -> Any:
    """Moves each of a tile's `positions` that is the block's top to the exit that its row takes.

    All but `use_masks` are pointers. That is a constant, and may be False, which is faster, if the
    block has no sets.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        first_position, first_key, record = arguments[:3]

        def as_vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, _VECTOR.as_pointer())

        def field(name: str, index: int = 0) -> Any:
            words = builder.bitcast(record, I32.as_pointer())
            return builder.load(builder.gep(words, [I32(block.dtype.offset(name) // 4 + index)]))

        def for_every_row(value: Any) -> Any:
            first = builder.insert_element(_VECTOR(ir.Undefined), value, I32(0))
            return builder.shuffle_vector(first, first, _VECTOR(None))

        def goes_right(split: int) -> Any:
            column = builder.gep(first_key, [field("columns", split)])
            keys = builder.load(as_vector(column), align=4)
            if use_masks.literal_value:
                keys = builder.and_(keys, for_every_row(field("masks", split)))
            return builder.icmp_signed(">", keys, for_every_row(field("thresholds", split)))

        def exits_from(node: int) -> Any:
            """The exit that each row would take from this node. It is unrolled as it compiles."""
            if node >= BLOCK_SPLITS:
                return for_every_row(field("exits", node - BLOCK_SPLITS))
            left, right = exits_from(2 * node + 1), exits_from(2 * node + 2)
            return builder.select(goes_right(node), right, left)

        exits, before = exits_from(0), builder.load(as_vector(first_position), align=4)
        at_top = builder.icmp_signed("==", before, for_every_row(field("top")))
        builder.store(builder.select(at_top, exits, before), as_vector(first_position), align=4)

    return types.void(positions, tile, block, use_masks), generate
