"""The memory that one worker gives to requests. Only the event loop's thread calls it.

Three pools add up to at most the budget:

    buffers   bodies that arrive or wait, and modest replies   four of the largest bodies at most
    replies   large ones, from before they are built until     half of the budget at most, unless
              they have been sent                              there is only one
    work      what running jobs have declared                  whatever is left

A buffer gets room at once or not at all. A job's thread can wait for it, as a `Claim`.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from time import perf_counter
from typing import Protocol

from msgspec import Struct

from milliner_models.system.allocator import return_free_memory
from milliner_service.core.context import RequestContext
from milliner_service.errors import Cancelled, Unavailable
from milliner_service.settings import MIB, Settings

# Buffers up to this size may pass the limits by `_MODEST_EXTRA`, so that one model's photographs
# cannot shut out another's rows.
MODEST_BUFFER, _MODEST_EXTRA = MIB, 16 * MIB
# A buffer this small is less than its connection costs anyway, and is not counted.
TINY_BUFFER = 4096

_LARGEST_BODIES, _HEAD_BYTES, _LEAST_BUFFERS = 4, 64 * 1024, 16 * MIB
# A claim up to this size need not wait its turn behind larger ones.
_MODEST_CLAIM = 32 * MIB
_RETRY_SECONDS = 0.05
# Clients may take for ever, and a job holds up its queue, so it waits less for them than for jobs.
_SHARE_FOR_CLIENTS = 1 / 4
_RETURN_EVERY = 64 * MIB


class Holder(Hashable, Protocol):
    """A request or a connection."""

    # Whether it has anything to release.
    holds_memory: bool


class Claim(Struct, eq=False):
    """`granted` gets None, or the refusal."""

    request: RequestContext
    size: int
    # None for working memory. Replies with the same content share one copy, which counts once.
    content: Hashable | None
    # When it began to wait, by `time.perf_counter`, and for how many seconds it may.
    since: float
    patience: float
    granted: Future[None]


class _Transfer(Struct):
    # From this time on it counts as slow.
    due: float
    give_way: Callable[[Unavailable], None]


class _Pool:
    """Sizes by content. Each holder has one content, and several may have the same."""

    def __init__(self) -> None:
        self.used = 0
        self.sizes: dict[Hashable, int] = {}
        self.contents: dict[Holder, Hashable] = {}
        self._holders: Counter[Hashable] = Counter()

    def share(self, holder: Holder) -> float:
        content = self.contents.get(holder)
        return 0 if content is None else self.sizes[content] / self._holders[content]

    def put(self, holder: Holder, size: int, content: Hashable) -> None:
        if holder not in self.contents:
            self.contents[holder] = content
            self._holders[content] += 1
        self.used += size - self.sizes.get(content, 0)
        self.sizes[content] = size

    def remove(self, holder: Holder) -> int:
        """Gives the number of bytes that this frees."""
        if (content := self.contents.pop(holder, None)) is None:
            return 0
        self._holders[content] -= 1
        if self._holders[content]:
            return 0
        del self._holders[content]
        self.used -= (size := self.sizes.pop(content))
        return size


class MemoryBudget:
    def __init__(self, settings: Settings) -> None:
        self.total = settings.memory_bytes
        self.reply_limit = self.total // 2
        largest = _LARGEST_BODIES * (settings.max_body_bytes + _HEAD_BYTES)
        self._buffer_limit = max(largest, _LEAST_BUFFERS)
        self._buffers, self._replies, self._work = _Pool(), _Pool(), _Pool()
        self._transfers: dict[Holder, _Transfer] = {}
        self._claims: list[Claim] = []
        self.loop, self._freed = asyncio.get_running_loop(), 0
        self._retry: asyncio.Handle | None = None

    @property
    def used(self) -> int:
        return self._buffers.used + self._replies.used + self._work.used

    def hold(self, holder: Holder, size: int) -> None:
        """Count a buffer of this size for the holder, in place of any other, or refuse it."""
        more = size - self._buffers.sizes.get(holder, 0)
        if more > 0 and size > TINY_BUFFER:
            more -= _MODEST_EXTRA if size <= MODEST_BUFFER else 0
            over = self._buffers.used + more - self._buffer_limit
            if not (self._make_room(over, holder, self._buffers) and self._has_room(more, holder)):
                raise _full()
        holder.holds_memory = True
        self._buffers.put(holder, size, holder)

    def hold_reply(self, request: RequestContext, size: int) -> None:
        """Count a finished reply until the request is released. One that was claimed has room."""
        content = self._replies.contents.get(request)
        if content is None and size <= MODEST_BUFFER:
            self.hold(request, size)
        elif content is None and not self._admits_reply(size, request):
            raise _full()
        elif content in (None, request):
            request.holds_memory = True
            self._replies.put(request, size, request)
            self._grant_soon()

    def may_give_way(
        self, holder: Holder, due: float, give_way: Callable[[Unavailable], None]
    ) -> None:
        """After `due`, the holder may be released to make room, and is then told by `give_way`."""
        self._transfers[holder] = _Transfer(due, give_way)

    def claim(self, claim: Claim) -> None:
        self._claims.append(claim)
        self._grant()

    def free_work(self, request: RequestContext, size: int) -> None:
        if request in self._work.sizes:
            self._work.put(request, self._work.sizes[request] - size, request)
            self._note_freed(size)

    def end_job(self, request: RequestContext) -> None:
        """Release all but what was claimed for the reply."""
        self._note_freed(self._buffers.remove(request) + self._work.remove(request))
        request.holds_memory = request in self._replies.contents

    def release(self, holder: Holder) -> None:
        holder.holds_memory = False
        self._transfers.pop(holder, None)
        self._note_freed(self._buffers.remove(holder) + self._replies.remove(holder))

    def _note_freed(self, size: int) -> None:
        self._grant_soon()
        self._freed += size
        if self._freed >= _RETURN_EVERY:
            self._freed = 0
            self.loop.run_in_executor(None, return_free_memory)

    def _grant_soon(self) -> None:
        if self._claims:
            self._grant_after(0)

    def _grant_after(self, seconds: float) -> None:
        if self._retry:
            self._retry.cancel()
        self._retry = self.loop.call_later(seconds, self._grant)

    def _grant(self) -> None:
        """In order, or a large claim would never find all its room free at once."""
        claims, self._claims, is_blocked = self._claims, [], False
        for claim in claims:
            # One that waits may need the memory of a job that is under way, which must go on.
            may_pass = claim.size <= _MODEST_CLAIM or self._work.sizes.get(claim.request)
            waited = perf_counter() - claim.since
            if claim.request.cancelled:
                claim.granted.set_exception(Cancelled("The caller left while its request waited."))
            elif (may_pass or not is_blocked) and self._take(claim):
                claim.granted.set_result(None)
            elif (awaits_jobs := self._awaits_jobs(claim)) and waited < claim.patience:
                self._claims.append(claim)
                is_blocked = True
            elif not awaits_jobs and waited < claim.patience * _SHARE_FOR_CLIENTS:
                self._claims.append(claim)
            else:
                claim.granted.set_exception(_full())
        if self._claims:
            self._grant_after(_RETRY_SECONDS)

    def _awaits_jobs(self, claim: Claim) -> bool:
        """Whether it will fit once other jobs end, whatever the clients do."""
        if claim.content is not None and self._reply_excess(claim.size) > 0:
            return False
        others = self._work.used - self._work.sizes.get(claim.request, 0)
        return self.used - others + claim.size <= self.total

    def _take(self, claim: Claim) -> bool:
        request, size, content = claim.request, claim.size, claim.content
        if content is None:
            if not self._has_room(size, request):
                return False
            self._work.put(request, self._work.sizes.get(request, 0) + size, request)
        elif content in self._replies.sizes or self._admits_reply(size, request):
            self._replies.put(request, size, content)
        else:
            return False
        request.holds_memory = True
        return True

    def _admits_reply(self, size: int, request: RequestContext) -> bool:
        excess = self._reply_excess(size)
        return self._make_room(excess, request, self._replies) and self._has_room(size, request)

    def _reply_excess(self, size: int) -> int:
        """A reply leaves room for smaller ones, so that a few huge ones cannot shut those out."""
        used = self._replies.used
        return min(used, used + size + min(size, _MODEST_CLAIM) - self.reply_limit)

    def _has_room(self, size: int, holder: Holder) -> bool:
        return self._make_room(self.used + size - self.total, holder, self._buffers, self._replies)

    def _make_room(self, needed: float, holder: Holder, *pools: _Pool) -> bool:
        """Slow transfers give way, largest first, or a few that trickle could shut out all else.

        None does if that would not be enough, or for a transfer that is later still.
        """
        if needed <= 0:
            return True
        own = self._transfers.get(holder)
        now = min(perf_counter(), own.due) if own else perf_counter()
        slow = {
            other: sum(pool.share(other) for pool in pools)
            for other, transfer in self._transfers.items()
            if transfer.due < now
        }
        if sum(slow.values()) < needed:
            return False
        for other in sorted(slow, key=slow.__getitem__, reverse=True):
            if needed > 0 and (transfer := self._transfers.get(other)):
                before = self.used
                self.release(other)
                needed -= before - self.used
                transfer.give_way(_full())
        return needed <= 0


def _full() -> Unavailable:
    return Unavailable("The server holds too many large requests. Try again shortly.", 2)
