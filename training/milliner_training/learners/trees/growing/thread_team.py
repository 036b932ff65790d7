"""Threads that work on one tree together, in tasks of a few microseconds.

Thread 0, the leader, grows the tree. To run a hook in parallel it posts a task to each helper's
mailbox, does its own, and then takes back any task that is still unclaimed. So on a busy machine it
goes on alone, where a barrier would wait for a time slice at every node.

The mailboxes are all that the threads use to signal, and each is padded to cache lines of its own:

    thread 0   | (not used)                                     |
    thread 1   | status  hook  state  first  second  padding... |
    thread 2   | status  hook  state  first  second  padding... |

             the leader posts          the helper claims           the helper is done
    IDLE ---------------------> POSTED -----------------> CLAIMED --------------------> IDLE
                                   `---- or the leader takes it back -----------------> IDLE
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import types

from milliner_models.jit.compiling import I8, I32, I64, call, intrinsic, routine
from milliner_models.jit.kernel import in_threads, lean_kernel
from milliner_models.jit.pointers import pointer
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.growing.hooks import call_hook

R = TypeVar("R")

_MAILBOX = np.dtype(
    [
        ("status", np.int64),
        # The task is `hook(state, thread, first, second)`.
        ("hook", np.int64),
        ("state", np.int64),
        ("first", np.int64),
        ("second", np.int64),
        ("padding", np.int64, 11),
    ],
    align=True,
)
_IDLE, _POSTED, _CLAIMED, _DISMISSED = range(4)
_LEADER = 0
# A thread that has waited for this many turns lets others have its core.
_SPINS = 4096


def make_mailboxes(threads: int) -> Array:
    mailboxes = np.zeros(threads, _MAILBOX)
    # This returns at once. It lets even a tiny fit compile the helpers' kernel for later ones.
    mailboxes["status"] = _DISMISSED
    _serve(mailboxes, _LEADER)
    return mailboxes


def with_helpers(mailboxes: Array, lead: Callable[[], R]) -> R:
    """Call `lead`, while a thread for each other mailbox does the tasks that it posts."""
    if len(mailboxes) == 1:
        return lead()

    def work(thread: int) -> Any:
        if thread != _LEADER:
            return _serve(mailboxes, thread)
        try:
            return lead()
        finally:
            mailboxes["status"] = _DISMISSED

    mailboxes["status"] = _IDLE
    outcome: R = in_threads(work, range(len(mailboxes)))[_LEADER]
    return outcome


@routine()
def run_in_parallel(
    mailboxes: Array, threads: int, hook: int, state: int, first: int, second: int
) -> None:
    """Call `hook(state, thread, first, second)` for each thread's number, and wait for them all."""
    for thread in range(1, threads):
        mailbox = mailboxes[thread]
        mailbox.hook, mailbox.state, mailbox.first, mailbox.second = hook, state, first, second
        _store_status(mailbox, _POSTED)
    call_hook(hook, state, _LEADER, first, second)
    for thread in range(1, threads):
        mailbox = mailboxes[thread]
        if _load_status(mailbox) == _POSTED and _swap_status(mailbox, _POSTED, _IDLE):
            call_hook(hook, state, thread, first, second)
    for thread in range(1, threads):
        _wait_while(mailboxes[thread], _CLAIMED)


@lean_kernel
def _serve(mailboxes: Array, thread: int) -> None:
    mailbox = pointer(mailboxes)[thread]
    while _wait_while(mailbox, _IDLE) != _DISMISSED:
        if _swap_status(mailbox, _POSTED, _CLAIMED):
            call_hook(mailbox.hook, mailbox.state, thread, mailbox.first, mailbox.second)
            _store_status(mailbox, _IDLE)


@routine()
def _wait_while(mailbox: Any, status: int) -> int:
    """Returns the status that follows."""
    spins = 0
    found: int = _load_status(mailbox)
    while found == status:
        spins += 1
        if spins > _SPINS:
            _yield_core()
        found = _load_status(mailbox)
    return found


@intrinsic
def _load_status(_: Any, mailbox: Any) -> Any:
    """An atomic read, after which all that the writer did before `_store_status` is seen."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load_atomic(_status_of(builder, mailbox, arguments[0]), "acquire", 8)

    return types.int64(mailbox), build


@intrinsic
def _store_status(_: Any, mailbox: Any, status: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store_atomic(arguments[1], _status_of(builder, mailbox, arguments[0]), "release", 8)

    return types.void(mailbox, types.int64), build


@intrinsic
def _swap_status(_: Any, mailbox: Any, expected: Any, status: Any) -> Any:
    """Compare and swap: set the status only if it is `expected`, and return whether it was."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        record, expected, status = arguments
        word = _status_of(builder, mailbox, record)
        outcome = builder.cmpxchg(word, expected, status, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(mailbox, types.int64, types.int64), build


def _status_of(builder: Any, record_type: Any, record: Any) -> Any:
    """Within an intrinsic, the address of a mailbox's status."""
    first_byte = builder.bitcast(record, I8.as_pointer())
    field = builder.gep(first_byte, [I64(record_type.offset("status"))])
    return builder.bitcast(field, I64.as_pointer())


@intrinsic
def _yield_core(_: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return call(builder, "sched_yield", I32)

    return types.int32(), build
