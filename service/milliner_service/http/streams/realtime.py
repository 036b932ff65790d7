"""A live transcription session on a WebSocket: the client's events and the server's."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from websockets.frames import CloseCode

from milliner_models.errors import InvalidInput, MillinerError
from milliner_models.runtimes.speech.model import Recordings, outputs_of
from milliner_models.runtimes.speech.turns import TurnEnded
from milliner_models.spec.answer_warnings import with_answer_warnings
from milliner_service.codecs.openai import realtime
from milliner_service.codecs.openai.common import Json, error_details, model_name
from milliner_service.codecs.openai.realtime import ClientEvent, EventWriter
from milliner_service.codecs.openai.session import Session
from milliner_service.core.data_plane import GENERAL_QUEUE, Done
from milliner_service.core.live_session import Clear, Commit, Event, LiveSession
from milliner_service.core.voice import speech_models_for
from milliner_service.errors import Unavailable
from milliner_service.http.error_replies import public_error, status_of
from milliner_service.http.messages import Headers, Reply, Request, StreamReply
from milliner_service.http.streams.session_lifetime import Ending, Lifetime
from milliner_service.http.streams.session_setup import SCOPES, Prepared, prepare
from milliner_service.http.streams.websocket import WebSocket
from milliner_service.http.views import Service
from milliner_service.settings import MIB, SESSION_SECONDS

# OpenAI's limit on the sound of one event is 15 MiB, which base64 makes 20.
_MOST_MESSAGE_BYTES = 21 * MIB
# With more than this waiting, the socket is left unread.
_MOST_WAITING_BYTES, _MOST_WAITING_EVENTS = 2 * MIB, 1024


class RealtimeSocket(WebSocket):
    def __init__(
        self, service: Service, request: Request, secret: bytes | None, version: int | str | None
    ) -> None:
        super().__init__(min(_MOST_MESSAGE_BYTES, service.settings.max_body_bytes))
        self._plane, self._metrics, self._request = service.plane, service.metrics, request
        self._secret, self._version = secret, version
        self._session = LiveSession(self._heard)
        self._writer = EventWriter(int(time.time()) + SESSION_SECONDS)
        self._current = Prepared(Session())
        # Messages wait here while new settings are being prepared.
        self._messages: deque[bytes] = deque()
        self._is_updating = self._has_sound = self.holds_memory = False
        self._waiting_bytes, self._lifetime = 0, Lifetime()
        # Why the session is ending, once its last turn has been committed.
        self._ending: Ending | None = None

    def start(self, model: str | None, headers: Headers, done: Done[Reply]) -> None:
        """Loads the model, and accepts the handshake if there is room."""

        def accept(prepared: Prepared | BaseException) -> None:
            self._plane.budget.release(self._request)
            try:
                self._adopt(prepared)
            except BaseException as error:
                done(error)
            else:
                done(StreamReply(b"", 101, None, headers, stream=self))

        self._prepare(lambda: Session().naming(model), accept)

    def open(self, transport: asyncio.Transport) -> None:
        super().open(transport)
        self._send_session("created")

    def lose(self) -> None:
        self._plane.live.remove(self._session)
        self._plane.budget.release(self)
        self._messages.clear()
        self._become(Prepared(self._current.settings))
        self._request.cancelled = True

    def receive(self, data: bytes) -> None:
        super().receive(data)
        self._count_input()

    def on_message(self, message: bytes) -> None:
        self._lifetime.idle_seconds = 0
        self._waiting_bytes += len(message)
        self._messages.append(message)
        self._take_messages()

    def next_second(self, draining: bool) -> None:
        super().next_second(draining)
        # A key that is revoked stops working at once, here too.
        self._authorize(cost=0)
        if ending := self._lifetime.next_second(self._session, draining):
            self._end(*ending)

    # The client's events, in order.

    def _take_messages(self) -> None:
        while self._messages and not (self._is_updating or self._ending):
            message, event_id = self._messages.popleft(), None
            self._waiting_bytes -= len(message)
            try:
                event = realtime.read_event(message)
                event_id = event.event_id
                self._take(event.checked())
            except MillinerError as error:
                self._refuse(error, event_id)

    def _take(self, event: ClientEvent) -> None:
        add = partial(self._plane.live.add, self._session)
        if event.type == realtime.UPDATE:
            self._is_updating = True
            update = partial(self._current.settings.updated, event.session or {})
            self._prepare(update, partial(self._updated, event.event_id))
        elif self._current.setup is None:
            # It raises, and names the models to choose from.
            model_name(None, speech_models_for(self._plane.catalog, self._request.key))
            raise InvalidInput("Name a model in session.update first.", field="model")
        elif event.type == realtime.APPEND:
            if event.audio:
                self._has_sound = True
                add(event.audio)
        elif event.type == realtime.COMMIT and not self._has_sound:
            message = "There is no sound to commit."
            raise InvalidInput(message, code="input_audio_buffer_commit_empty")
        else:
            self._has_sound = False
            add(Commit() if event.type == realtime.COMMIT else Clear())

    def _prepare(self, settings: Callable[[], Session], done: Done[Prepared]) -> None:
        work = partial(
            prepare, self._plane.catalog, self._request, self._version, self._current, settings
        )
        self._plane.submit(self._request, GENERAL_QUEUE, work, done, 0)

    def _updated(self, event_id: str | None, prepared: Prepared | BaseException) -> None:
        self._plane.budget.release(self._request)
        if self._request.cancelled:
            return
        try:
            self._adopt(prepared)
            self._send_session("updated")
            self._authorize(cost=1)
        except BaseException as error:
            self._refuse(public_error(error, self._request.id), event_id)
        self._is_updating = False
        self._take_messages()
        self._count_input()

    def _adopt(self, prepared: Prepared | BaseException) -> None:
        if isinstance(prepared, BaseException):
            raise prepared
        self._plane.live.admit(self._session, prepared.live)
        self._become(prepared)
        if prepared.setup:
            self._plane.live.add(self._session, prepared.setup)

    def _become(self, prepared: Prepared) -> None:
        for change, version in ((-1, self._current.version), (1, prepared.version)):
            if version:
                self._metrics.count_session(version.name, change)
        self._current, self._request.model = prepared, prepared.version or self._request.model

    def _count_input(self) -> None:
        if not self.is_open:
            return
        size = self._waiting_bytes + self._session.waiting_bytes
        count = len(self._messages) + self._session.backlog
        # The session always has work when it is this far behind, so it is called again.
        is_behind = size > _MOST_WAITING_BYTES or count > _MOST_WAITING_EVENTS
        self.set_reading(not (is_behind and (self._is_updating or self._session.has_work)))
        try:
            self._plane.budget.hold(self, size + self.arriving_bytes)
        except Unavailable as error:
            self._close(error, CloseCode.TRY_AGAIN_LATER)

    # The server's events.

    def _heard(self, outcome: list[Event] | BaseException) -> None:
        if isinstance(outcome, BaseException):
            self._close(public_error(outcome, self._request.id), CloseCode.INTERNAL_ERROR)
            return
        for event in outcome:
            self._send(*self._writer.events(event, self._current.settings))
            if isinstance(event, TurnEnded):
                self._count_turn(event)
        if self._ending and not self._session.is_awaited:
            self._close(*self._ending)
        self._count_input()

    def _count_turn(self, turn: TurnEnded) -> None:
        """Each is a request, to the key's limit and to monitoring. Its sound is never kept."""
        if version := self._current.version:
            outputs = outputs_of([turn.transcript])
            warnings = with_answer_warnings((), outputs, version.manifest.output)
            self._plane.observe(self._request, version, Recordings([], warnings=warnings), outputs)
            self._metrics.count_turn(version.name, version.version_text, turn.transcript.duration)
        self._authorize(cost=1)

    def _authorize(self, cost: int) -> None:
        name = self._current.version.name if self._current.version else None
        try:
            self._plane.auth.authorize(self._request, self._secret, SCOPES, name, cost)
        except Unavailable as error:
            self._close(error, CloseCode.TRY_AGAIN_LATER)
        except MillinerError as error:
            self._close(error, CloseCode.POLICY_VIOLATION)

    def _end(self, reason: MillinerError, code: CloseCode) -> None:
        """What has been said is transcribed first."""
        if self._ending or self._is_updating or not self.is_open:
            return
        self._ending = reason, code
        if self._has_sound:
            self._plane.live.add(self._session, Commit())
        elif not self._session.has_work:
            self._close(reason, code)

    def _close(self, reason: MillinerError, code: CloseCode) -> None:
        self._refuse(reason, None)
        self.close(code, reason.code)
        self._plane.live.remove(self._session)

    def _refuse(self, error: MillinerError, event_id: str | None) -> None:
        if self.is_open:
            version = self._current.version
            self._metrics.count_error(
                *(version.name, version.version_text) if version else ("", ""), error.code
            )
            details = error_details(error, status_of(error)) | {
                "event_id": event_id and event_id[:512]
            }
            self._send({"type": "error", "error": details})

    def _send_session(self, verb: str) -> None:
        settings, model, *_ = self._current
        self._send(self._writer.session(verb, settings, model.version if model else None))

    def _send(self, *events: Json) -> None:
        self.send(*map(self._writer.encode, events))
