"""Paths from background rows to the row that is being explained.

A path starts at a background row and takes the row's columns one at a time, in an order of its own.
What the answer gains at each step is credited to that column. With the order c, a, b:

    time      0            1            2            3
    point     (·, ·, ·)    (·, ·, c)    (a, ·, c)    (a, b, c)

Paths are many and the answers at both ends are known, so only the points between are evaluated, and
only those at which a value has changed. A column that takes part is a player, as in Shapley's game.
"""

from typing import NamedTuple

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array

# Paths are taken in blocks of this many, which is the number of bits in a word.
BLOCK = 64


class Points(NamedTuple):
    """Those of consecutive paths. Path `first + p` owns `starts[p]` to `starts[p + 1]`."""

    first: int
    starts: Array  # int64 [paths + 1]
    times: Array  # int16 [points]
    # The player of each path's last step, which ends at the row itself; -1 if it starts there.
    last_players: Array  # int16 [paths]


def list_points(row: Array, rows: Array, players: Array, orders: Array, paths: range) -> Points:
    """`players` has the player of each value in a row, and `orders` each path's players in turn."""
    count, width = len(paths), orders.shape[1]
    starts, times = np.empty(count + 1, np.int64), np.empty(count * width + 1, np.int16)
    points = Points(paths.start, starts, times, np.empty(count, np.int16))
    # Equal bits are equal values, and a gap equals a gap.
    own, others, differs = row.view(np.int32), rows.view(np.int32), np.empty(width + 1, np.uint8)
    _list_points(own, others, players, orders, differs, *points)
    return points._replace(times=times[: starts[-1]])


@lean_kernel
def _list_points(
    row: Array,
    rows: Array,
    players: Array,
    orders: Array,
    differs: Array,
    first: int,
    starts: Array,
    times: Array,
    last_players: Array,
) -> None:
    count = starts[0] = 0
    for path in range(len(last_players)):
        start, order = rows[first + path], orders[first + path]
        for player in range(len(differs)):
            differs[player] = 0
        for place in range(len(row)):
            differs[np.uint16(players[place])] |= row[place] != start[place]
        # Every step is written, and only one that changes something is counted.
        for step in range(len(order)):
            times[np.uint64(count)] = step + 1
            count += differs[np.uint16(order[step])]
        last_players[path] = -1
        if count > starts[path]:
            count -= 1
            last_players[path] = order[times[count] - 1]
        starts[path + 1] = count


@lean_kernel
def fill_rows(
    row: Array, rows: Array, taken_at: Array, first: int, starts: Array, times: Array, out: Array
) -> None:
    """Each point as a row. `taken_at` has the time at which each path takes each value."""
    for path in range(len(starts) - 1):
        start, taken = rows[first + path], taken_at[first + path]
        for point in range(starts[path], starts[path + 1]):
            values, time = out[point], times[point]
            for place in range(len(row)):
                own, other = row[place], start[place]
                values[place] = own if taken[place] <= time else other


@lean_kernel
def credit_steps(
    answers: Array,
    start_answers: Array,
    output: int,
    end_answer: float,
    orders: Array,
    first: int,
    starts: Array,
    times: Array,
    last_players: Array,
    totals: Array,
) -> None:
    """Adds what each step gains to `totals[block, player]`. `answers` are those at the points."""
    for path in range(len(last_players)):
        order, total = orders[first + path], totals[(first + path) // BLOCK]
        before = start_answers[first + path, output]
        for point in range(np.uint64(starts[path]), np.uint64(starts[path + 1])):
            after = answers[point, np.uint64(output)]
            total[np.uint16(order[np.uint16(times[point] - 1)])] += after - before
            before = after
        if last_players[path] >= 0:
            total[last_players[path]] += end_answer - before
