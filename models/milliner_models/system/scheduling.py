"""Asks Linux to run one thread promptly when it wakes. On other systems this does nothing."""

import contextlib
import ctypes
import os
import platform
import struct
from collections.abc import Collection
from pathlib import Path

# glibc has no wrapper for sched_setattr(2) before 2.41.
_SCHED_SETATTR = {("Linux", "x86_64"): 314, ("Linux", "aarch64"): 274}
_RESET_ON_FORK = 1
_SHORTEST_SLICE_NANOSECONDS = 100_000
# A thread this much nicer gets a seventh of a core that it has to share with one other.
_NICER = 8


def lower_other_threads(spared: Collection[int | None]) -> None:
    """All but the main thread and those with these native ids, whichever library started them."""
    if platform.system() == "Linux":
        main = os.getpid()
        nice = os.getpriority(os.PRIO_PROCESS, main) + _NICER
        with contextlib.suppress(OSError):
            threads = {int(task.name) for task in Path("/proc/self/task").iterdir()}
            for thread in threads - {main, *spared}:
                # It may have ended meanwhile.
                with contextlib.suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, thread, nice)


def prefer_short_slices() -> None:
    """For the calling thread alone.

    Since Linux 6.6 a thread that wakes may wait out a busy one's slice of some milliseconds. From
    6.12 it need not, if its own slice is shorter. A refusal is ignored.
    """
    number = _SCHED_SETATTR.get((platform.system(), platform.machine()))
    if number and os.sched_getscheduler(0) == os.SCHED_OTHER:
        # Its size, policy, flags, nice value, priority, runtime, deadline and period.
        layout, nice = struct.Struct("IIQiIQQQ"), os.getpriority(os.PRIO_PROCESS, 0)
        attributes = layout.pack(
            layout.size, os.SCHED_OTHER, _RESET_ON_FORK, nice, 0, _SHORTEST_SLICE_NANOSECONDS, 0, 0
        )
        ctypes.CDLL(None).syscall(
            ctypes.c_long(number), ctypes.c_long(0), attributes, ctypes.c_long(0)
        )
