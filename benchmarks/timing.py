"""The stopwatch. Peers import it too, so it needs only the standard library."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """The seconds of one call, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def repeated(
    work: Callable[[], T], seconds: float = 0.1, least_calls: int = 2
) -> tuple[list[float], T]:
    """The seconds of as many calls as fit in `seconds`, and the last one's result."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or len(times) < least_calls or time.perf_counter() < deadline:
        took, result = timed(work)
        times.append(took)
    return times, result


def median_ms(work: Callable[[], object], seconds: float = 0.1, least_calls: int = 5) -> float:
    return 1000 * statistics.median_low(repeated(work, seconds, least_calls)[0])


def median_seconds(work: Callable[[], object], seconds: float = 0.04) -> float:
    """For calls that may be long."""
    return median_ms(work, seconds, least_calls=2) / 1000


def least_ms(work: Callable[[], T], seconds: float = 0.1, least_calls: int = 2) -> tuple[float, T]:
    times, result = repeated(work, seconds, least_calls)
    return 1000 * min(times), result
