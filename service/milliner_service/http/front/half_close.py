"""Tells a client that has only shut its side, and awaits its replies, from one that has left.

Both send just a FIN. But a closed socket answers any data with a reset, and every reply begins with
the same few bytes, so those are sent early, one at a time.
"""

import asyncio
import socket
from collections.abc import Callable

_START_OF_EVERY_REPLY = b"HTTP/1.1 "
# Most replies are ready before the first byte is due. Each later pause is longer, since a client
# may leave at any time, and the last byte goes after some minutes.
_FIRST_SECONDS, _GROWTH = 0.005, 4


class HalfClosed:
    def __init__(self, transport: asyncio.Transport, awaits_reply: Callable[[], bool]) -> None:
        """`awaits_reply` says whether the next thing to be written is the start of a reply."""
        self._transport, self._awaits_reply = transport, awaits_reply
        self._loop, self._sent = asyncio.get_running_loop(), 0
        self._timer = self._loop.call_later(_FIRST_SECONDS, self._probe, _FIRST_SECONDS)

    def rest_of(self, head: bytes) -> bytes:
        """What has yet to be sent of the next reply's head."""
        sent, self._sent = self._sent, 0
        return head[sent:]

    def check(self) -> None:
        """Nothing reads the socket any more, so the loop would not see a reset."""
        if not self._transport.is_closing():
            connection = self._transport.get_extra_info("socket")
            if connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                self._transport.abort()

    def stop(self) -> None:
        self._timer.cancel()

    def _probe(self, seconds: float) -> None:
        self.check()
        if self._transport.is_closing():
            return
        if self._awaits_reply() and self._sent < len(_START_OF_EVERY_REPLY):
            self._transport.write(_START_OF_EVERY_REPLY[self._sent : self._sent + 1])
            self._sent += 1
        self._timer = self._loop.call_later(seconds * _GROWTH, self._probe, seconds * _GROWTH)
