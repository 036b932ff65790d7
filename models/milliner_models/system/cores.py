"""How many cores the process may use, and sharing work among them."""

import contextlib
import contextvars
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """The cores that this process may run on, or its container's CPU quota if that is smaller."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _quota(cgroup) or cores or 1)


def map_in_threads(work: Callable[[T], R], parts: Sequence[T], threads: int) -> list[R]:
    """Results, or the first failure, in the order of the parts. Each sees the caller's context."""
    if min(len(parts), threads) <= 1:
        return list(map(work, parts))
    context = contextvars.copy_context()
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda part: context.copy().run(work, part), parts))


def _quota(cgroup: Path) -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        # An absent file, or a quota of "max" or -1, means no limit.
        with contextlib.suppress(OSError, ValueError):
            quota, period = " ".join((cgroup / file).read_text() for file in files).split()
            return math.ceil(int(quota) / int(period)) if int(quota) > 0 else None
    return None
