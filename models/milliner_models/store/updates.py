"""Changing a file that has several writers, so that each change is made exactly once."""

import random
import secrets
import time
from collections.abc import Callable
from typing import TypeVar

from milliner_models.errors import StoreUnavailable, UncertainWrite
from milliner_models.store.backend import Backend
from milliner_models.store.records import Mutable, encode

T = TypeVar("T")
R = TypeVar("R", bound=Mutable)

MAX_ATTEMPTS = 30
# How many rivals can follow a write whose reply was lost before its id drops out of the file.
KEPT_WRITES = 20


def update(
    backend: Backend,
    key: str,
    decode: Callable[[bytes | None], R],
    change: Callable[[R], T],
    *,
    repeatable: bool = False,
) -> T:
    """Let `change` edit the file's record, again from the start if another writer came between.

    Each attempt adds an id to the record's `writes`, by which it is known later if its reply is
    lost. Where that cannot be told, only a `repeatable` change is made again.
    """
    before = backend.get(key)
    record = decode(before)
    results: dict[str, T] = {}
    for attempt in range(MAX_ATTEMPTS):
        untouched, earlier, own = encode(record), record.writes, secrets.token_hex(6)
        result = results[own] = change(record)
        if encode(record) == untouched:
            return result
        record.writes = [*earlier, own][-KEPT_WRITES:]
        doubt = None
        try:
            if backend.replace(key, encode(record), before):
                return result
        except UncertainWrite as error:
            doubt = error
        time.sleep(random.uniform(0, min(0.5, 0.005 * 2**attempt)))
        try:
            before = backend.get(key)
        except StoreUnavailable as error:
            raise doubt or error from None
        record = decode(before)
        if landed := results.keys() & record.writes:
            return results[landed.pop()]
        if doubt and not repeatable and not _is_unbroken(earlier, record.writes):
            raise doubt
    raise StoreUnavailable(
        f"Other writers changed {key} first, {MAX_ATTEMPTS} times in a row. Try again.",
        code="store_busy",
    )


def _is_unbroken(earlier: list[str], now: list[str]) -> bool:
    """Whether `now` lists every write since `earlier`. Release 0.2.0 drops the list."""
    return earlier[-1] in now if earlier else 0 < len(now) < KEPT_WRITES
