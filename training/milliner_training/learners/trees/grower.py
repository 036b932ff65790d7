"""Grows one tree: picks the next node, divides its rows, and asks the measure about its children.

`order` holds the row numbers, and each node owns some spans of it: two for each part, one of rows
that it learns from and one of passengers. Passengers have no weight (they are out of the bag, or
kept for validation) and ride along so that their leaves are known without predicting.
"""

from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import int64, routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import GAP, LAST_BIN, Bins
from milliner_training.learners.trees.categories import BUCKETS, Listed
from milliner_training.learners.trees.intrinsics import FLAGS, call_hook
from milliner_training.learners.trees.sums import NO_SCORE, hessian_of
from milliner_training.learners.trees.thread_team import EVALUATE, make_board, run

NODE = np.dtype(
    [
        ("sums", np.int64),
        ("left_sums", np.int64),
        # A bit for each of the first 64 columns that is known to have one value here.
        ("constant", np.int64),
        ("gain", np.float64),
        ("value", np.float64),
        ("column", np.int32),
        # Bins up to `cut` go left, and so do `members` bins listed from `first_member` on.
        ("cut", np.int32),
        ("first_member", np.int64),
        ("members", np.int32),
        # The first of its two children, or 0 at a leaf.
        ("left", np.int32),
        ("depth", np.int32),
        ("rows", np.int32),
        ("histogram", np.int32),
        ("gaps_left", np.bool_),
    ],
    align=True,
)
PARTITION, SEARCH, OWN_JOBS = range(3)
# Floats are summed in blocks of this many rows, however the blocks are shared among threads.
BLOCK = 512
# Kernels fetch the row this far ahead in `order` into the cache.
LOOK_AHEAD = 24

_ROWS_WORTH_SHARING = 2048
_MEMBERS_FOR_A_ROW = 32
# A node with fewer than one row in this many has few of them on any cache line.
_SCATTERED = 16


class Growth(NamedTuple):
    max_depth: int
    # With a limit, the node that gains most is split first. 0 is no limit.
    max_leaves: int
    shares: int
    parts: int
    # Part p has the rows from `p * part_rows` on, in whole blocks.
    part_rows: int
    # The length of each share's row in the arrays of `listed`, `goes_left` and `found_members`.
    room: int
    most_nodes: int
    most_members: int
    columns: Array  # int32 [columns], shuffled as they are drawn
    random: Array  # uint64 [1]
    board: Array
    hooks: Array
    nodes: Array
    members: Array
    used: Array  # int64 [2]: how many nodes and members there are
    spans: Array  # int32 [parts, nodes, learners or passengers, start or stop]
    order: Array
    spare: Array
    waiting: Array
    goes_left: Array
    listed: Listed
    found: Array  # NODE [shares, 2]: the best splits of two siblings; `gain` holds the score
    found_members: Array


class Work(NamedTuple):
    bins: Bins
    growth: Growth
    measure: Any


def most_leaves(rows: int, max_depth: int | None, max_leaves: int | None) -> int:
    return min(rows, 2 ** min(max_depth or 31, 31), max_leaves or rows)


def make_growth(
    bins: Bins,
    max_depth: int | None,
    max_leaves: int | None,
    shares: int = 1,
    parts: int = 1,
    trees: int = 1,
) -> Growth:
    """Room for this many trees at once. What they do not use is never touched."""
    nodes = 2 * most_leaves(bins.rows, max_depth, max_leaves)
    room = max(int(bins.sizes.max()), LAST_BIN + 1, BUCKETS + 1) // FLAGS * FLAGS + 2 * FLAGS
    members = trees * min(nodes * room, _MEMBERS_FOR_A_ROW * bins.rows + room)
    kinds = (np.int32, np.int64, np.float32, np.int32, np.int32, np.int64)
    return Growth(
        max_depth=int(max_depth or bins.rows),
        max_leaves=int(max_leaves or 0),
        shares=shares,
        parts=parts,
        part_rows=-(-bins.rows // (parts * BLOCK)) * BLOCK,
        room=room,
        most_nodes=trees * nodes,
        most_members=members,
        columns=np.arange(bins.columns, dtype=np.int32),
        random=np.zeros(1, np.uint64),
        board=make_board(shares),
        hooks=np.zeros(2, np.int64),
        nodes=np.empty(trees * nodes, NODE),
        members=np.empty(members, np.int32),
        used=np.zeros(2, np.int64),
        spans=np.empty((parts, trees * nodes, 2, 2), np.int32),
        order=np.zeros(bins.rows + LOOK_AHEAD, np.int32),
        spare=np.empty(bins.rows, np.int32),
        waiting=np.empty(nodes, np.int32),
        goes_left=np.zeros((shares, room), np.uint8),
        listed=Listed(*(np.zeros((shares, room), kind) for kind in kinds)),
        found=np.zeros((shares, 2), NODE),
        found_members=np.empty((shares, 2, room), np.int32),
    )


@routine()
def grow(work: Any, smaller_first: bool) -> None:
    """Add a tree to `growth.nodes`. The rows must have been `admit`ted.

    Splitting the smaller child first keeps few nodes waiting. Otherwise the left one is first.
    """
    growth = work.growth
    nodes, waiting, root = growth.nodes, growth.waiting, growth.used[0]
    growth.used[0] += 1
    _start_node(growth, root, 0)
    parent, first, second, leaves, count = -1, root, -1, 1, 0
    while True:
        call_hook(growth.hooks[EVALUATE], work, root, parent, first, second)
        for child in (second, first):
            if child >= 0 and nodes[child].gain >= 0:
                waiting[count] = child
                count += 1
        if count == 0 or leaves == growth.max_leaves:
            return
        count -= 1
        for i in range(count if growth.max_leaves else 0):
            if nodes[waiting[i]].gain > nodes[waiting[count]].gain:
                waiting[i], waiting[count] = waiting[count], waiting[i]
        parent, left = int(waiting[count]), growth.used[0]
        node = nodes[parent]
        node.left = left
        growth.used[0] += 2
        leaves += 1
        run(work, PARTITION, parent, 0, growth.parts > 1 and node.rows > _ROWS_WORTH_SHARING)
        for child in range(left, left + 2):
            _start_node(growth, child, node.depth + 1)
        nodes[left].sums, nodes[left + 1].sums = node.left_sums, node.sums - node.left_sums
        swap = smaller_first and nodes[left].rows > nodes[left + 1].rows
        first, second = left + swap, left + 1 - swap


@routine()
def spans_of(growth: Growth, node: int, part: int) -> Array:
    """The learners' start and stop, then the passengers'."""
    return growth.spans + (part * growth.most_nodes + node) * 4


@routine()
def listed_for(growth: Growth, share: int) -> Listed:
    every, skip = growth.listed, share * growth.room
    bins, sums, keys = every.bins + skip, every.sums + skip, every.keys + skip
    return Listed(bins, sums, keys, every.ranking + skip, every.ranked + skip, every.running + skip)


@routine()
def _start_node(growth: Growth, index: int, depth: int) -> None:
    node = growth.nodes[index]
    node.left, node.depth, node.rows, node.members, node.gain = 0, depth, 0, 0, NO_SCORE
    for part in range(growth.parts):
        spans = spans_of(growth, index, part)
        node.rows += spans[1] - spans[0]


@routine()
def admit(growth: Growth, part: int, start: int, stop: int, weights: Array) -> None:
    """Give the next tree's root these rows."""
    order, spare, learners, passengers = growth.order, growth.spare + start, start, 0
    for row in range(start, stop):
        learners += weights[row] > 0
    if learners == stop:
        for row in range(start, stop):
            order[row] = row
    else:
        for row in range(start, stop):
            order[row - passengers] = spare[passengers] = row
            passengers += weights[row] <= 0
        _copy(spare, order + learners, passengers)
    spans = spans_of(growth, growth.used[0], part)
    spans[0], spans[1], spans[2], spans[3] = start, learners, learners, stop


@routine()
def adopt(growth: Growth, node: Any, side: int) -> float:
    """Give the node the best split, the first column's on a tie, and return its score."""
    winner = side
    for other in range(side + 2, 2 * growth.shares, 2):
        best, rival = growth.found[winner], growth.found[other]
        if rival.gain > best.gain or (rival.gain == best.gain and rival.column < best.column):
            winner = other
    best, first = growth.found[winner], growth.used[1]
    if best.gain < 0 or first + best.members > growth.most_members:
        return NO_SCORE
    node.column, node.cut, node.gaps_left = best.column, best.cut, best.gaps_left
    node.left_sums, node.first_member, node.members = best.left_sums, first, best.members
    _copy(growth.found_members + winner * growth.room, growth.members + first, best.members)
    growth.used[1] += best.members
    return float(best.gain)


@routine()
def draw_column(growth: Growth, place: int, among: int) -> int:
    """One step of shuffling the first `among` of `growth.columns`: fill `place`, and return it."""
    columns, random = growth.columns, growth.random
    random[0] = random[0] * np.uint64(6364136223846793005) + np.uint64(1)
    other = place + (int64(random[0] >> np.uint64(33)) * (among - place) >> 31)
    columns[place], columns[other] = columns[other], columns[place]
    return int(columns[place])


@routine()
def record_cut(best: Any, below: int, above: int, left: int, gaps: int, total: int) -> None:
    """Cut midway between two occupied bins. `best.gaps_left` says where the `gaps` went."""
    best.cut = (below + above - 1) // 2 if above > below else LAST_BIN
    best.members, best.left_sums = 0, left + gaps * best.gaps_left
    if gaps == 0:
        best.gaps_left = 2 * hessian_of(left) > hessian_of(total)


@routine()
def partition(bins: Bins, growth: Growth, part: int, parent: int) -> None:
    node, goes_left = growth.nodes[parent], growth.goes_left + part * growth.room
    members = growth.members + node.first_member
    for value in range(LAST_BIN + 1):
        goes_left[value] = np.uint8(value) <= np.uint8(node.cut)
    goes_left[GAP] = node.gaps_left
    for i in range(node.members):
        goes_left[members[i]] = True

    own = spans_of(growth, parent, part)
    left, right = spans_of(growth, node.left, part), spans_of(growth, node.left + 1, part)
    for span in range(0, 4, 2):
        start, stop = own[span], own[span + 1]
        rows, spare = growth.order + start, growth.spare + part * growth.part_rows
        if node.column < bins.narrow:
            values, stride = narrow_column(bins, node.column, node.rows)
            kept = _divide(rows, stop - start, values, stride, goes_left, spare)
        else:
            kept = _divide(rows, stop - start, wide_column(bins, node.column), 1, goes_left, spare)
        left[span], left[span + 1] = start, start + kept
        right[span], right[span + 1] = start + kept, stop
    for i in range(node.members):
        goes_left[members[i]] = False


@routine()
def narrow_column(bins: Bins, column: int, rows: int) -> tuple[Array, int]:
    """Its start and stride. A few scattered rows are read from tiles, where columns share lines."""
    is_scattered = rows * _SCATTERED < bins.rows
    table, stride = (bins.tiles, bins.width) if is_scattered else (bins.by_column, bins.stride)
    return table + bins.places[2 * column + is_scattered], stride


@routine()
def wide_column(bins: Bins, column: int) -> Array:
    return bins.wide + (column - bins.narrow) * bins.rows


@routine()
def _divide(
    rows: Array, count: int, values: Array, stride: int, goes_left: Array, spare: Array
) -> int:
    """Both sides keep their order. Each row is written to both, so nothing branches."""
    kept = moved = 0
    for i in range(count):
        row = rows[i]
        left = int64(goes_left[values[row * stride]])
        rows[kept] = spare[moved] = row
        kept, moved = kept + left, moved + (left ^ 1)
    _copy(spare, rows + kept, moved)
    return kept


@routine()
def _copy(source: Array, target: Array, count: int) -> None:
    for i in range(count):
        target[i] = source[i]
