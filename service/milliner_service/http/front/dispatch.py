"""Takes each whole request to where it is answered: this turn, the Flask threads or a queue."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeAlias

from milliner_models.errors import MillinerError
from milliner_models.spec.batch import Batch, Outputs
from milliner_service.core.microbatch import Turn
from milliner_service.core.queues import Job, Queue
from milliner_service.core.served import Served
from milliner_service.http.application import Application
from milliner_service.http.front.addresses import Proxies
from milliner_service.http.front.allowance import SMALL_BODY, Allowance
from milliner_service.http.front.connection import Connection
from milliner_service.http.front.gate import Gate
from milliner_service.http.front.replies import Replier
from milliner_service.http.messages import Call, Encode, Queued, Reply, error_reply
from milliner_service.http.views import FILES_QUEUE, Service
from milliner_service.telemetry.logs import log_fault

_Ticket: TypeAlias = tuple[Connection, Call, Served, Batch, Encode]
_Outcome: TypeAlias = Reply | BaseException

_VIEWS_QUEUE = "(routes)"
# How many jobs run at once. A model runs one, on all of the worker's cores.
_WIDTHS = {_VIEWS_QUEUE: 4, FILES_QUEUE: 2}


class Front:
    def __init__(self, service: Service, gate: Gate, replier: Replier, capacity: int) -> None:
        """`capacity` is the most connections."""
        self.settings, self._catalog = service.settings, service.catalog
        self._metrics, self._gate, self._replier = service.metrics, gate, replier
        self._application, self.capacity = Application(service), capacity
        self.target = self._application.target
        self.proxies = Proxies(self.settings.trust_proxy)
        self.connections: set[Connection] = set()
        self.on_leaving: Callable[[], None] = lambda: None
        self.allowance = Allowance(self.settings.max_body_bytes, self.connections)
        self.loop, self.tick, self.draining = asyncio.get_running_loop(), 0, False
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
        if len(self.connections) >= self.capacity:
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
            self._finish(connection, call, call.early)
        elif call.held and (refusal := self._busy(call.target.name)):
            self._finish(connection, call, refusal)
        elif not self._take_shortcut(connection, call):
            view = partial(self._application.respond, call)
            self._queue(_VIEWS_QUEUE).submit(Job(view, partial(self._viewed, connection, call)))

    def refusal(self, call: Call, error: BaseException) -> Reply:
        if not isinstance(error, MillinerError):
            log_fault(error, "internal_error", request_id=self._replier.id_of(call))
            error = MillinerError(
                "The server failed. Its log has the cause under this request's id.",
                code="internal_error",
            )
        return error_reply(error, call.target.traits)

    def abandon(self, call: Call) -> None:
        self.allowance.release(call)
        self._replier.record(call, Reply(b"", 499, code="client_left"))

    def _busy(self, model: str | None) -> MillinerError | None:
        """Spares the work of decoding a large body that its model's queue would refuse."""
        queue = self._queues.get(model or "")
        return queue.refusal() if queue else None

    def _take_shortcut(self, connection: Connection, call: Call) -> bool:
        target, headers = call.target, call.headers
        shortcut = target.traits.shortcut
        if not shortcut or not target.name or b"content-encoding" in headers:
            return False
        served = self._catalog.loaded(target.name, target.version, headers.get(b"x-device-id"))
        if served is None or served.model is None:
            return False
        call.served = served
        try:
            decoded = shortcut(call, served)
        except Exception as error:
            self._finish(connection, call, error)
            return True
        if isinstance(decoded, Queued):
            self._wait(connection, call, decoded, len(call.body))
            return True
        batch, encode = decoded
        call.warnings, call.body = batch.warnings, b""
        if not self._turn.join(served, batch.values, (connection, call, served, batch, encode)):
            queued = Queued(served.name, partial(_run, served, batch, encode))
            self._wait(connection, call, queued, batch.values.nbytes)
        return True

    def _answer(self, ticket: _Ticket, outputs: Outputs | Exception) -> None:
        connection, call, served, batch, encode = ticket
        outcome: _Outcome
        try:
            outcome = outputs if isinstance(outputs, Exception) else encode(served, batch, outputs)
        except Exception as error:
            outcome = error
        self._finish(connection, call, outcome)

    def _viewed(self, connection: Connection, call: Call, outcome: _Outcome | Queued) -> None:
        if isinstance(outcome, Queued):
            self._wait(connection, call, outcome, len(call.body))
        else:
            self._finish(connection, call, outcome)

    def _wait(self, connection: Connection, call: Call, queued: Queued, size: int) -> None:
        """`size` is the bytes that the job holds, which inflating or decoding may have grown."""
        try:
            if size > SMALL_BODY:
                self.allowance.hold(call, size)
        except MillinerError as error:
            self._finish(connection, call, error)
            return
        queue = self._queue(queued.queue)
        job = Job(queued.work, partial(self._finish, connection, call))
        connection.waiting = queue, job
        queue.submit(job)
        if connection.left:
            connection.drop_waiting()

    def _finish(self, connection: Connection, call: Call, outcome: _Outcome) -> None:
        if isinstance(outcome, Reply):
            reply = outcome
        else:
            reply, call.warnings = self.refusal(call, outcome), ()
            # Its frames hold the request's data, and it is in a cycle with them.
            outcome.__traceback__ = outcome.__context__ = outcome.__cause__ = None
        if call.held:
            self.allowance.release(call)
        last, call.body = self.draining or not call.keep_alive, b""
        head = self._replier.head(call, reply, last)
        connection.send(head, b"" if call.target.method == "HEAD" else reply.body, last)

    def _queue(self, name: str) -> Queue:
        if name not in self._queues:
            report, width = partial(self._metrics.set_depth, name), _WIDTHS.get(name, 1)
            self._queues[name] = Queue(self._threads, width, self.settings.max_wait, report)
        return self._queues[name]


def _run(served: Served, batch: Batch, encode: Encode) -> Reply:
    return encode(served, batch, served.model.run(batch.values))
