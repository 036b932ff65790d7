"""Reads a remote store through a local copy, which stands in for it while it is down."""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import TypeVar

from milliner_models.errors import StoreUnavailable
from milliner_models.store.backend import Backend

T = TypeVar("T")

# Each call to a store that is down waits for a time-out, so the copy answers alone for this long.
RETRY_SECONDS = 2.0

_ABSENT = ".absent"


class Mirror:
    """The copy holds what has been read, and a mark for each file that was found to be absent."""

    def __init__(self, remote: Backend, copy: Backend) -> None:
        self._remote, self._copy = remote, copy
        self._outage: tuple[float, str] | None = None

    def get(self, key: str) -> bytes | None:
        try:
            content = self._ask(lambda: self._remote.get(key))
        except StoreUnavailable:
            if self._copy.get(key + _ABSENT):
                return None
            if (kept := self._copy.get(key)) is None:
                raise
            return kept
        if content is not None:
            self._keep(key, content)
        if content is None or self._copy.get(key + _ABSENT):
            self._keep(key + _ABSENT, b"absent" if content is None else b"")
        return content

    def folders(self, prefix: str) -> list[str]:
        kept = self._copy.folders(prefix)
        try:
            found = self._ask(lambda: self._remote.folders(prefix))
        except StoreUnavailable:
            if not kept:
                raise
            return kept
        for gone in set(kept) - set(found):
            with contextlib.suppress(StoreUnavailable):
                self._copy.delete_folder(f"{prefix}/{gone}".lstrip("/"))
        return found

    def replace(self, key: str, content: bytes, expected: bytes | None) -> bool:
        return self._remote.replace(key, content, expected)

    def delete_folder(self, prefix: str) -> None:
        self._remote.delete_folder(prefix)

    def _ask(self, question: Callable[[], T]) -> T:
        outage = self._outage
        if outage and time.monotonic() < outage[0]:
            raise StoreUnavailable(outage[1])
        try:
            answer = question()
        except StoreUnavailable as error:
            if outage is None:
                logging.getLogger("milliner").warning("Serving from the local copy. %s", error)
            self._outage = time.monotonic() + RETRY_SECONDS, str(error)
            raise
        self._outage = None
        return answer

    def _keep(self, key: str, content: bytes) -> None:
        # A full disk costs the copy, not the read.
        with contextlib.suppress(StoreUnavailable):
            if (before := self._copy.get(key)) != content:
                self._copy.replace(key, content, before)
