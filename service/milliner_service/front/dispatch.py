"""Takes each whole request to where it is answered: this turn, the Flask threads or a queue."""

import asyncio
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

from milliner_models.batch import Batch, Outputs
from milliner_models.errors import MillinerError
from milliner_service.application import NO_TARGET, Application
from milliner_service.front.addresses import Proxies
from milliner_service.front.connection import SMALL_BODY, Connection
from milliner_service.front.gate import Gate
from milliner_service.front.replies import Replier
from milliner_service.logs import log_fault
from milliner_service.messages import Call, Encode, Queued, Reply, error_reply
from milliner_service.plane.queues import Job, Queue
from milliner_service.plane.served import Served
from milliner_service.plane.turns import Turn
from milliner_service.views import FILES_QUEUE, Service

_Ticket: TypeAlias = tuple[Connection, Call, Served, Batch, Encode]

_VIEWS_QUEUE = "(routes)"
_WIDTHS = {_VIEWS_QUEUE: 4, FILES_QUEUE: 2}
# How many bodies of the greatest size a worker holds at once.
_LARGEST_BODIES = 4
_LEAST_HELD = 64 * 1024 * 1024


class Front:
    def __init__(
        self, service: Service, gate: Gate, replier: Replier, most_connections: int
    ) -> None:
        self.settings, self._catalog, self._metrics = (
            service.settings,
            service.catalog,
            service.metrics,
        )
        self._gate, self._replier, self._most_connections = gate, replier, most_connections
        self._application = Application(service)
        self.loop = asyncio.get_running_loop()
        self.target, self.no_target = self._application.target, NO_TARGET
        self.proxies = Proxies(self.settings.trust_proxy)
        self.secure = self.settings.certificate is not None
        self.connections: set[Connection] = set()
        self.tick, self.draining = 0, False
        self.held = 0
        self.max_held = max(_LARGEST_BODIES * self.settings.max_body_bytes, _LEAST_HELD)
        self._turn: Turn[_Ticket] = Turn(self._answer)
        # The queues bound the number of threads; the pool only reuses them.
        self._threads = ThreadPoolExecutor(1024, thread_name_prefix="queues")
        self._queues: dict[str, Queue] = {}

    def next_second(self) -> None:
        self.tick += 1
        self._replier.next_second()
        for connection in list(self.connections):
            connection.check_time(self.tick, self.draining)

    def welcome(self, connection: Connection) -> None:
        """When there are too many, those that have been silent longest make room."""
        if len(self.connections) >= self._most_connections:
            ranked = sorted(self.connections, key=lambda c: (bool(c.calls), c.last_active))
            for quiet in ranked[: len(ranked) // 20 + 1]:
                self.connections.discard(quiet)
                quiet.transport.abort()
        self.connections.add(connection)

    def admit(self, call: Call) -> None:
        try:
            self._gate.admit(call)
        except MillinerError as error:
            call.early = self.refusal(call, error)

    def start(self, connection: Connection, call: Call) -> None:
        if call.early:
            return self._finish(connection, call, call.early)
        target, headers = call.target, call.headers
        shortcut = target.traits.shortcut
        if shortcut and target.name and b"content-encoding" not in headers:
            served = self._catalog.loaded(target.name, target.version, headers.get(b"x-device-id"))
            if served and served.reader:
                call.served = served
                try:
                    decoded = shortcut(call, served)
                except Exception as error:
                    return self._finish(connection, call, error)
                if decoded:
                    return self._predict(connection, call, served, *decoded)
        view = functools.partial(self._application.respond, call)
        done = functools.partial(self._viewed, connection, call, len(call.body))
        self._queue(_VIEWS_QUEUE).submit(Job(view, done))

    def refusal(self, call: Call, error: BaseException) -> Reply:
        if not isinstance(error, MillinerError):
            log_fault(error, "internal_error", request_id=self._replier.id_of(call))
            error = MillinerError(
                "The server failed. Its log has the cause under this request's id.",
                code="internal_error",
            )
        return error_reply(error, call.target.traits)

    def abandon(self, call: Call) -> None:
        self._replier.record(call, Reply(b"", 499, code="client_left"))

    def _predict(
        self, connection: Connection, call: Call, served: Served, batch: Batch, encode: Encode
    ) -> None:
        call.warnings = batch.warnings
        if not self._turn.join(served, batch.values, (connection, call, served, batch, encode)):
            work = lambda: encode(served, batch, served.model.run(batch.values))  # noqa: E731
            self._wait(connection, call, Queued(served.name, work))

    def _answer(self, ticket: _Ticket, outputs: Outputs | Exception) -> None:
        connection, call, served, batch, encode = ticket
        outcome: Reply | Exception
        try:
            outcome = outputs if isinstance(outputs, Exception) else encode(served, batch, outputs)
        except Exception as error:
            outcome = error
        self._finish(connection, call, outcome)

    def _viewed(
        self, connection: Connection, call: Call, size: int, outcome: Reply | Queued | BaseException
    ) -> None:
        if not isinstance(outcome, Queued):
            return self._finish(connection, call, outcome)
        if len(call.body) > max(size, SMALL_BODY) and connection in self.connections:
            try:
                connection.hold(len(call.body) - size)  # it was inflated
            except MillinerError as error:
                return self._finish(connection, call, error)
        self._wait(connection, call, outcome)

    def _wait(self, connection: Connection, call: Call, queued: Queued) -> None:
        queue = self._queue(queued.queue)
        job = Job(queued.work, functools.partial(self._finish, connection, call))
        connection.waiting = queue, job
        queue.submit(job)
        if connection.left:
            connection.drop_waiting()

    def _finish(self, connection: Connection, call: Call, outcome: Reply | BaseException) -> None:
        if isinstance(outcome, Reply):
            reply = outcome
        else:
            reply, call.warnings = self.refusal(call, outcome), ()
            # Its frames hold the request's data, and it is in a cycle with them.
            outcome.__traceback__ = None
        last, call.body = self.draining or not call.keep_alive, b""
        head = self._replier.head(call, reply, last)
        connection.send(head, b"" if call.target.method == "HEAD" else reply.body, last)

    def _queue(self, name: str) -> Queue:
        if name not in self._queues:
            report = functools.partial(self._metrics.set_depth, name)
            width = _WIDTHS.get(name, 1)
            self._queues[name] = Queue(self._threads, width, self.settings.max_wait, report)
        return self._queues[name]
