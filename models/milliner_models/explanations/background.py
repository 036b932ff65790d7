"""The private file from which a version's explanations start. docs/store.md specifies it."""

from itertools import accumulate, pairwise

import msgspec
import numpy as np

from milliner_models.errors import InvalidInput, require
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import AnyInput, TableInput, Tensors
from milliner_models.spec.versioned import decode_versioned

BACKGROUND_FILE, FORMAT = "background.json", 1
# Rows are used in rounds of these sizes, each of which stands for all the data by itself.
ROUNDS = (128, 128, 256, 256, 256)
# The work for a row grows with the square of this.
MOST_VALUES = 2000


class Background(msgspec.Struct, frozen=True, kw_only=True):
    """Made-up rows that stand for the training data, as the values of a `Game`."""

    format: int = FORMAT
    # float64 [outputs]: the mean answer on the training data.
    base: Array
    # float32 [rows, values]. A game of one player needs no rows.
    rows: Array
    # int16 [rows, players]: for each row, the players in the order of its path.
    orders: Array


def rounds_in(rows: int) -> list[range]:
    """The rounds that so many rows can fill."""
    return [range(*ends) for ends in pairwise(accumulate(ROUNDS, initial=0)) if ends[1] <= rows]


def read_background(text: bytes, outputs: int, values: int, players: int) -> Background:
    """Verifies all that the kernels rely on."""
    background = decode_versioned(text, Background, FORMAT, BACKGROUND_FILE)
    base, rows, orders = background.base, background.rows, background.orders
    count = sum(map(len, rounds_in(len(rows)))) if rows.ndim else 0
    shapes = base.shape, rows.shape, orders.shape
    fits = shapes == ((outputs,), (count, values), (count, players)) and (count or players < 2)
    types = base.dtype.name, rows.dtype.name, orders.dtype.name
    require(fits and types == ("float64", "float32", "int16"), "its background does not fit it")
    require((np.sort(orders) == np.arange(players)).all(), "its background's orders are not whole")
    return background


def no_background(name: str, input: AnyInput) -> InvalidInput:
    if isinstance(input, TableInput | Tensors):
        cause = (
            "this version has no background to compare a row with. Training stores one, for up to "
            f"{MOST_VALUES:,} columns; an imported or exported model and a version from 0.2.0 have "
            "none. Train it with this release"
        )
    else:
        cause = "it takes pictures or sound, and explanations are for tables and text"
    return InvalidInput(f"{name} cannot explain its answers: {cause}.", code="not_explainable")
