"""When a live session's time is up: in a restart, at its greatest age, or when it is idle."""

from typing import TypeAlias

from websockets.frames import CloseCode

from milliner_models.errors import InvalidInput, MillinerError
from milliner_service.core.live_session import LiveSession
from milliner_service.errors import Unavailable
from milliner_service.settings import DRAIN_SECONDS, SESSION_IDLE_SECONDS, SESSION_SECONDS

# In a restart, a turn that is under way has this long to end by itself.
_GRACE_SECONDS = DRAIN_SECONDS - 8

Ending: TypeAlias = tuple[MillinerError, CloseCode]


class Lifetime:
    def __init__(self) -> None:
        self.idle_seconds = self._age = self._draining = 0

    def next_second(self, session: LiveSession, draining: bool) -> Ending | None:
        self._age, self._draining = self._age + 1, self._draining + draining
        self.idle_seconds = 0 if session.is_running else self.idle_seconds + 1
        if draining and (session.is_between_turns or self._draining > _GRACE_SECONDS):
            message = "The server is restarting. Connect again."
            return Unavailable(message, code="server_restarting"), CloseCode.SERVICE_RESTART
        if self._age >= SESSION_SECONDS:
            message = f"A session lasts {SESSION_SECONDS // 60} minutes at most. Connect again."
            return InvalidInput(message, code="session_expired"), CloseCode.NORMAL_CLOSURE
        if self.idle_seconds > SESSION_IDLE_SECONDS:
            message = f"The session was sent nothing for {SESSION_IDLE_SECONDS} seconds."
            return InvalidInput(message, code="session_idle"), CloseCode.NORMAL_CLOSURE
        return None
