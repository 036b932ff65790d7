"""The value that lowers a leaf's quantile loss most: the weighted quantile of its rows' errors.

That loss has no curvature, so Newton's method cannot say how far to step. The sum of the gradients
says which way, and only the rows on that side are then looked at. Each becomes one whole number,
so that the result does not depend on their order, nor therefore on the threads:

     63                      32 31                  0
    +--------------------------+---------------------+
    |  the bits of its |error| |  its scaled weight  |
    +--------------------------+---------------------+
"""

import numpy as np

from milliner_models.jit.compiling import int64, routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.gbdt.gradients import Objective
from milliner_training.learners.trees.growing.packed_sums import (
    HESSIAN_BITS,
    gradient_of,
    hessian_of,
)
from milliner_training.learners.trees.growing.workspace import WEIGHTED, Workspace, spans_of

_SPREAD_DRAWS = 40503


@routine()
def quantile_step(
    workspace: Workspace, objective: Objective, packed: Array, leaf: int, items: Array
) -> float:
    """`items` has room for the leaf's rows. Each row's packed hessian is its weight."""
    sums = workspace.nodes[leaf].sums
    direction = np.float32(1 if gradient_of(sums) < 0 else -1)
    count = ahead = 0
    for chunk in range(workspace.chunks):
        span = spans_of(workspace, leaf, chunk)[WEIGHTED]
        for i in range(span.start, span.stop):
            row = workspace.sample_indices[i]
            distance, weight = (
                np.float32(-direction * objective.scores[row]),
                hessian_of(packed[row]),
            )
            # A row that is not ahead is overwritten by the next: an `if` would be mispredicted.
            items[count] = (int64(distance.view(np.int32)) << HESSIAN_BITS) + weight
            is_ahead = int64(distance > 0)
            count, ahead = count + is_ahead, ahead + is_ahead * weight
    to_stay_ahead = 1 - objective.quantile if direction > 0 else objective.quantile
    to_pass = ahead - to_stay_ahead * hessian_of(sums)
    if to_pass <= 0:
        return 0.0
    return float(direction * np.int32(_select(items, count, to_pass)).view(np.float32))


@routine()
def _select(items: Array, count: int, weight: float) -> int:
    """The lowest key up to which the items have this weight, by quickselect. It reorders them."""
    draw = 0
    while True:
        # Not the middle one, which a table that is sorted up and down again would make the worst.
        draw = (draw + _SPREAD_DRAWS) & 0xFFFF
        pivot = gradient_of(items[draw * count >> 16])
        below = up_to = 0
        for i in range(count):
            key, own = gradient_of(items[i]), hessian_of(items[i])
            below, up_to = below + (own if key < pivot else 0), up_to + (own if key <= pivot else 0)
        if below < weight <= up_to:
            return pivot
        side = -1 if weight <= below else 1
        weight -= up_to if side > 0 else 0
        kept = 0
        for i in range(count):
            item = items[kept] = items[i]
            kept += int64((gradient_of(item) - pivot) * side > 0)
        count = kept
