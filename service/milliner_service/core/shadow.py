"""Gives a shadow version the requests that live has answered, when the worker has nothing else.

A request waits for that a while, and is then skipped. Its reply has gone long before.
"""

import asyncio
import operator
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec import structs

from milliner_models.runtimes.runtime import Decoded
from milliner_models.spec.batch import Outputs
from milliner_models.spec.result import PREDICTION, declared_fields
from milliner_models.spec.schema import Regression
from milliner_models.system.slices import scheduled_by
from milliner_service.core.context import RequestContext
from milliner_service.core.inference import Inference
from milliner_service.core.model_version import ModelVersion
from milliner_service.core.slicing import infer_in_slices, with_all_warnings
from milliner_service.errors import Cancelled, Unavailable
from milliner_service.settings import MIB

_MOST_BYTES, _REQUEST_BYTES, _MOST_SECONDS = 32 * MIB, 4096, 30
# In each pause it has one turn, if the event loop was busy for at most this fraction of the pause.
_PAUSE_SECONDS, _TURN_SECONDS, _MOST_BUSY = 0.05, 0.02, 0.5
# Two amounts agree within this many of the target's standard deviations.
_NEAR = 0.1


class ShadowObserver(Protocol):
    def answered(
        self, shadow: ModelVersion, examples: Decoded, outputs: Outputs, agreed: int
    ) -> None: ...

    def missed(self, shadow: ModelVersion, rows: int, has_failed: bool) -> None: ...


class _Waiting(NamedTuple):
    inference: Inference[Any]
    live: ModelVersion
    shadow: ModelVersion
    predictions: Any
    size: int
    since: float


class Shadows:
    """Only the event loop's thread calls it. `submit` runs work on a queue of its own."""

    def __init__(
        self,
        submit: Callable[[RequestContext, Callable[[], Any], Callable[[Any], None]], None],
        is_idle: Callable[[], bool],
        observer: ShadowObserver,
    ) -> None:
        self._submit, self._is_idle, self._observer = submit, is_idle, observer
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Waiting] = deque()
        self._size, self._is_at_work = 0, False

    def offer(
        self, inference: Inference[Any], live: ModelVersion, shadow: ModelVersion, outputs: Outputs
    ) -> None:
        if (predictions := outputs.get(PREDICTION)) is None:  # whole tensors have no rows
            return
        size = inference.input_bytes() + _REQUEST_BYTES
        if self._size + size > _MOST_BYTES:
            self._observer.missed(shadow, len(predictions), False)
            return
        # The transport empties the request itself.
        copy = structs.replace(inference, request=structs.replace(inference.request))
        self._waiting.append(_Waiting(copy, live, shadow, predictions, size, time.monotonic()))
        self._size += size
        if not self._is_at_work:
            self._is_at_work = True
            self._pause()

    def _pause(self) -> None:
        self._loop.call_later(_PAUSE_SECONDS, self._take_turn, time.monotonic(), time.thread_time())

    def _take_turn(self, paused_at: float, busy_at_pause: float) -> None:
        now = time.monotonic()
        while self._waiting and self._waiting[0].since < now - _MOST_SECONDS:
            self._finish(None)
        is_busy = time.thread_time() - busy_at_pause > _MOST_BUSY * (now - paused_at)
        if is_busy or not self._waiting or not self._is_idle():
            self._turn_done([])
        else:
            request = RequestContext("", "", time.perf_counter(), None, b"")
            self._submit(request, partial(self._run, list(self._waiting)), self._turn_done)

    def _run(self, waiting: list[_Waiting]) -> list[Any]:
        """In a thread. An outcome for each of the first few."""
        ends, outcomes = time.monotonic() + _TURN_SECONDS, list[Any]()
        with scheduled_by(self._give_way):
            for each in waiting:
                try:
                    self._give_way(1)
                    examples = each.inference.decode(each.shadow)
                    outputs = infer_in_slices(each.shadow, examples)
                    examples = with_all_warnings(each.shadow, examples, outputs)
                    outcomes.append((examples, outputs, _agreeing(each, outputs.prediction)))
                except (Cancelled, Unavailable):
                    break
                except Exception as error:
                    outcomes.append(type(error))
                if time.monotonic() > ends:
                    break
        return outcomes

    def _give_way(self, _: int) -> None:
        if not self._is_idle():
            raise Cancelled("A caller's work has come.")

    def _turn_done(self, outcomes: list[Any] | BaseException) -> None:
        for outcome in () if isinstance(outcomes, BaseException) else outcomes:
            self._finish(outcome)
        self._is_at_work = bool(self._waiting)
        if self._is_at_work:
            self._pause()

    def _finish(self, outcome: tuple[Decoded, Outputs, int] | type | None) -> None:
        first = self._waiting.popleft()
        self._size -= first.size
        if isinstance(outcome, tuple):
            self._observer.answered(first.shadow, *outcome)
        else:
            self._observer.missed(first.shadow, len(first.predictions), outcome is not None)


def _agreeing(asked: _Waiting, predictions: Any) -> int:
    live, shadow = asked.live, asked.shadow
    if isinstance(output := live.manifest.output, Regression):
        return int(np.count_nonzero(abs(predictions - asked.predictions) <= _NEAR * output.spread))
    own, lives = shadow.prepared(_to_plain), live.prepared(_to_plain)
    return sum(map(operator.eq, own(predictions), lives(asked.predictions)))


def _to_plain(model: ModelVersion) -> Callable[[Any], list[Any]]:
    return declared_fields(model.manifest.output)[0].to_plain
