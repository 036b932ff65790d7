"""One caller's live sound, and the order of what it asks. Only the event loop's thread calls it.

What the caller sends waits in an inbox. A job takes some of it to a thread, and brings back events.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from milliner_models.inputs.media.raw_audio import RawDecoder, RawFormat
from milliner_models.runtimes.speech.reader import Reader
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.runtimes.speech.turns import MOST_SAMPLES, Listener, TurnEvent


class Commit(NamedTuple):
    """Ends the turn."""


class Clear(NamedTuple):
    """Drops the turn. It comes back as an event, once that is done."""


class Setup(NamedTuple):
    """How what follows is to be heard. With no `silence`, only a `Commit` ends a turn."""

    reader: Reader
    format: RawFormat
    silence: float | None


Command: TypeAlias = bytes | Commit | Clear | Setup
Event: TypeAlias = TurnEvent | Clear


class LiveSession:
    def __init__(self, tell: Callable[[list[Event] | BaseException], None]) -> None:
        """`tell` is given the outcome of each job. The first command must be a `Setup`."""
        self.tell = tell
        self._inbox: deque[Command] = deque()
        # The sound that is in the inbox, and how many other commands.
        self.waiting_bytes = self._orders = 0
        # Its part of a thread, and the seconds that it has used beyond that, as of a moment.
        self.share, self._debt, self._as_of = 0.0, 0.0, time.monotonic()
        self.is_running = False
        self._listener: Listener | None = None
        self._setup: Setup | None = None
        self._decoder: RawDecoder | None = None

    @property
    def backlog(self) -> int:
        return len(self._inbox)

    @property
    def is_awaited(self) -> bool:
        """Whether the caller has asked for more than to be listened to."""
        return self._orders > 0

    @property
    def is_due(self) -> bool:
        wanted = self._bytes_of(self._listener.wanted) if self._listener else math.inf
        return not self.is_running and (self.is_awaited or self.waiting_bytes >= wanted)

    @property
    def has_work(self) -> bool:
        return self.is_running or self.is_due

    @property
    def is_between_turns(self) -> bool:
        in_turn = self._listener is not None and self._listener.in_turn
        return not (in_turn or self.is_running or self.is_awaited)

    def debt(self, more: float = 0) -> float:
        now = time.monotonic()
        self._debt = max(self._debt - self.share * (now - self._as_of), 0) + more
        self._as_of = now
        return self._debt

    def add(self, command: Command) -> None:
        self._inbox.append(command)
        if isinstance(command, bytes):
            self.waiting_bytes += len(command)
        else:
            self._orders += 1

    def next_job(self) -> Callable[[], list[Event]]:
        """It takes the sound up to the first order, and that order, unless there is too much."""
        sound, order, room = [], None, self._bytes_of(MOST_SAMPLES)
        while self._inbox and order is None:
            command = self._inbox.popleft()
            if not isinstance(command, bytes):
                order, self._orders = command, self._orders - 1
                continue
            sound.append(command[:room])
            self.waiting_bytes -= len(sound[-1])
            if (room := room - len(command)) < 0:
                self._inbox.appendleft(command[room:])
                break
        return lambda: self._run(b"".join(sound), order)

    def _bytes_of(self, samples: int) -> int:
        if self._setup is None:
            return 0
        format = self._setup.format
        return samples * format.rate // SAMPLE_RATE * format.width

    def _run(self, sound: bytes, order: Commit | Clear | Setup | None) -> list[Event]:
        """In a thread."""
        events: list[Event] = []
        if self._listener and self._decoder:
            samples = self._decoder.decode(sound)
            if isinstance(order, Clear):
                self._listener.clear(len(samples))
                return [order]
            events += self._listener.hear(samples, commit=isinstance(order, Commit))
        if isinstance(order, Setup):
            self._listener = self._listener or Listener(order.reader, order.silence)
            events += self._listener.configure(order.reader, order.silence)
            if self._setup is None or order.format != self._setup.format:
                self._decoder = RawDecoder(order.format, SAMPLE_RATE)
            self._setup = order
        return events
