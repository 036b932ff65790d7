"""Declaring a large allocation before it is made, so that a server can hold it to its budget.

Outside a server's job these do nothing. In one, they may wait for room, and may raise: `TooLarge`
if the request could never fit, or another `MillinerError` if it does not fit now.
"""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Protocol


class Account(Protocol):
    """The memory of one job."""

    def reserve(self, size: int, what: str) -> Callable[[], None]: ...

    def reserved(self, size: int, what: str) -> AbstractContextManager[None]: ...

    def reserve_reply(self, size: int, what: str, content: Hashable | None) -> None: ...


_account: ContextVar[Account | None] = ContextVar("account", default=None)


def reserve(size: int, what: str) -> Callable[[], None]:
    """Count this many more bytes until the job ends, or until what this gives is called.

    `what` is for an error, and is like "its rows".
    """
    account = _account.get()
    return account.reserve(size, what) if account else _nothing


def reserved(size: int, what: str) -> AbstractContextManager[None]:
    """Count this many more bytes until the block ends."""
    account = _account.get()
    return account.reserved(size, what) if account else contextlib.nullcontext()


def reserve_reply(size: int, what: str, content: Hashable | None = None) -> None:
    """Count a job's one reply until it is sent. Those of the same `content` share their memory."""
    if account := _account.get():
        account.reserve_reply(size, what, content)


@contextlib.contextmanager
def charged_to(account: Account) -> Iterator[None]:
    """For this thread, and those that it starts through `map_in_threads`."""
    token = _account.set(account)
    try:
        yield
    finally:
        _account.reset(token)


def _nothing() -> None:
    pass
