"""Threads that share one tree, in jobs of a few microseconds.

The leader posts a share of each job for every helper, does its own, and then takes any share that
is still unclaimed. So on a busy machine it goes on alone, where a barrier would wait for a time
slice at every node.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import Hook, in_threads
from milliner_models.jit.pointers import Pinned
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.intrinsics import (
    acquire,
    call_hook,
    exchange,
    release,
    yield_core,
)

R = TypeVar("R")

# Places in `growth.hooks`, which a measure fills. `perform(work, share, job, first, second)` does
# a share of a job. `evaluate(work, root, parent, first, second)` finds and adopts the best splits
# of two siblings; for the root, which is then `first`, `parent` and `second` are -1.
PERFORM, EVALUATE = range(2)

# A share's line of the board: its state, the job, and the job's two arguments.
_LINE = 16
_IDLE, _POSTED, _CLAIMED, _DISMISSED = range(4)
_SPINS = 4096


def make_board(shares: int) -> Array:
    return np.zeros((shares, _LINE), np.int64)


def set_hooks(work: Pinned[Any], perform: Hook, evaluate: Hook) -> None:
    hooks = work.fields.growth.hooks
    hooks[PERFORM], hooks[EVALUATE] = perform.address(work), evaluate.address(work)


def with_helpers(board: Array, lead: Callable[[], R], help_with: Callable[[int], object]) -> R:
    """Run `lead` and, for each other share, `help_with`: a kernel that calls `serve`."""

    def play(share: int) -> Any:
        if share:
            return help_with(share)
        try:
            return lead()
        finally:
            board[:, 0] = _DISMISSED

    board[:, 0] = _IDLE
    outcome: R = in_threads(play, range(len(board)))[0]
    return outcome


@routine()
def run(work: Any, job: int, first: int, second: int, together: bool) -> None:
    """Do every share of a job, alone if it is too small to be worth doing `together`."""
    board, shares = work.growth.board, work.growth.shares
    for share in range(1, shares if together else 0):
        line = board + share * _LINE
        line[1], line[2], line[3] = job, first, second
        release(line, _POSTED)
    for share in range(shares):
        line = board + share * _LINE
        is_own = share == 0 or not together
        if is_own or (acquire(line) == _POSTED and exchange(line, _POSTED, _IDLE)):
            call_hook(work.growth.hooks[PERFORM], work, share, job, first, second)
    for share in range(1, shares if together else 0):
        _wait_while(board + share * _LINE, _CLAIMED)


@routine()
def serve(work: Any, share: int) -> None:
    line = work.growth.board + share * _LINE
    while _wait_while(line, _IDLE) != _DISMISSED:
        if exchange(line, _POSTED, _CLAIMED):
            call_hook(work.growth.hooks[PERFORM], work, share, line[1], line[2], line[3])
            release(line, _IDLE)


@routine()
def _wait_while(line: Array, state: int) -> int:
    spins = 0
    found: int = acquire(line)
    while found == state:
        spins += 1
        if spins > _SPINS:
            yield_core()
        found = acquire(line)
    return found
