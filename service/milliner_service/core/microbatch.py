"""Cheap predictions, answered on the event loop itself.

Those that arrive in one turn of the loop go through the engine together. The turn ends when the
sockets have nothing more, so nobody waits for company.
"""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_service.core.served import Served

T = TypeVar("T")

# The most engine time on the loop for one call, and for one version in one turn.
_CALL_SECONDS, _TURN_SECONDS = 0.001, 0.008


class Turn(Generic[T]):
    def __init__(self, answer: Callable[[T, Outputs | Exception], None]) -> None:
        self._answer, self._loop = answer, asyncio.get_running_loop()
        self._groups: dict[Served, _Group[T]] = {}

    def join(self, served: Served, values: Array, ticket: T) -> bool:
        """Whether these rows were cheap enough. If so, `answer` gets the ticket in this turn."""
        seconds = len(values) * served.row_seconds
        if served.call_seconds + seconds > _CALL_SECONDS:
            return False
        if (group := self._groups.get(served)) is None:
            if not self._groups:
                self._loop.call_soon(self._end)
            group = self._groups[served] = _Group()
        elif group.seconds > _TURN_SECONDS:
            return False
        group.seconds += seconds
        group.values.append(values)
        group.tickets.append(ticket)
        return True

    def _end(self) -> None:
        groups, self._groups = self._groups, {}
        for served, group in groups.items():
            self._run(served, group.values, group.tickets)

    def _run(self, served: Served, parts: list[Array], tickets: list[T]) -> None:
        try:
            outputs = served.model.run(parts[0] if len(parts) == 1 else np.concatenate(parts))
        except Exception as error:
            for ticket in tickets:
                self._answer(ticket, error)
            return
        if len(parts) == 1:
            self._answer(tickets[0], outputs)
            return
        start = 0
        for values, ticket in zip(parts, tickets, strict=True):
            self._answer(ticket, outputs.take(slice(start, start := start + len(values))))


class _Group(Generic[T]):
    def __init__(self) -> None:
        self.seconds = 0.0
        self.values: list[Array] = []
        self.tickets: list[T] = []
