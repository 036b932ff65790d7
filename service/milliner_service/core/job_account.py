"""A job's side of the memory budget: what its threads declare, and wait for."""

import contextlib
import math
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from time import perf_counter
from typing import TypeVar

from milliner_models.errors import TooLarge
from milliner_models.system.memory import charged_to
from milliner_service.core.context import RequestContext
from milliner_service.core.memory_budget import MODEST_BUFFER, Claim, MemoryBudget
from milliner_service.settings import MIB

T = TypeVar("T")

# A job takes this much without asking, so a small one never waits. Few jobs run at once.
_ALLOWANCE = 4 * MIB
# A job's threads hold one block this large at a time, so that they do not wait for one another.
_LARGE_BLOCK = 96 * MIB


class JobAccount:
    def __init__(
        self, budget: MemoryBudget, request: RequestContext, size: int, max_wait: float
    ) -> None:
        """`size` is the input that the request holds already."""
        self._budget, self._request, self._kept = budget, request, size
        self._allowance, self._patience = _ALLOWANCE, max_wait
        self._counting, self._large_block = threading.Lock(), threading.RLock()
        self._submitted = perf_counter()

    def run(self, work: Callable[[], T]) -> T:
        # The wait in the queue and the wait for memory are one `max_wait` together.
        self._patience -= perf_counter() - self._submitted
        with charged_to(self):
            return work()

    def reserve(self, size: int, what: str) -> Callable[[], None]:
        was_claimed = self._add(size, what)
        self._kept += size

        def release() -> None:
            self._kept -= size
            self._remove(size, was_claimed)

        return release

    @contextlib.contextmanager
    def reserved(self, size: int, what: str) -> Iterator[None]:
        with self._large_block if size >= _LARGE_BLOCK else contextlib.nullcontext():
            was_claimed = self._add(size, what)
            try:
                yield
            finally:
                self._remove(size, was_claimed)

    def reserve_reply(self, size: int, what: str, content: Hashable | None = None) -> None:
        if content is not None:
            # A stored file is the operator's choice, and can be fetched however large it is.
            size = min(size, self._budget.reply_limit)
        if size > MODEST_BUFFER:
            self._check(size, what)
            self._claim(size, content or self._request)
            self._kept += size

    def _add(self, size: int, what: str) -> bool:
        """Whether it took a claim on the budget."""
        with self._counting:
            if size <= self._allowance:
                self._allowance -= size
                return False
        self._check(size, what)
        self._claim(size, None)
        return True

    def _remove(self, size: int, was_claimed: bool) -> None:
        if was_claimed:
            self._budget.loop.call_soon_threadsafe(self._budget.free_work, self._request, size)
        else:
            with self._counting:
                self._allowance += size

    def _check(self, size: int, what: str) -> None:
        if (needed := self._kept + size) > self._budget.total:
            raise TooLarge(
                f"With {what}, the request needs {math.ceil(needed / MIB):,} MiB of memory; the "
                f"limit is {self._budget.total // MIB:,} MiB (--max-memory-bytes)."
            )

    def _claim(self, size: int, content: Hashable | None) -> None:
        began = perf_counter()
        claim = Claim(self._request, size, content, began, self._patience, Future())
        self._budget.loop.call_soon_threadsafe(self._budget.claim, claim)
        try:
            claim.granted.result()
        finally:
            self._patience -= perf_counter() - began
            # The refusal refers to this frame, which must not refer back to it.
            del claim
