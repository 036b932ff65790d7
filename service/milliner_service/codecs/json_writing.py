"""The JSON of replies. A large one is written in pieces, since orjson keeps the GIL throughout."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import orjson
from msgspec import Struct

from milliner_models.system.memory import reserve_reply

# About a millisecond's work. A reply with more values is a large one.
VALUES_AT_ONCE = 1 << 14
# The most bytes for a float32 with its comma, and for any other number.
_FLOAT32_BYTES, _NUMBER_BYTES = 15, 24
_PIECE_BYTES, _JOINED_BYTES = VALUES_AT_ONCE * _FLOAT32_BYTES, 1 << 20
_SAMPLED_ITEMS = 8


class Pieces:
    """A body too large to be worth joining."""

    def __init__(self, parts: list[bytes | memoryview]) -> None:
        self._parts, self._size = parts, sum(map(len, parts))

    def __len__(self) -> int:
        return self._size

    def take(self) -> list[bytes | memoryview]:
        """The parts, which are then the caller's to free."""
        parts, self._parts = self._parts, []
        return parts


Body: TypeAlias = bytes | Pieces


class Converted(Struct):
    """Stands for `convert(rows)` in large JSON, where it is made a few rows at a time."""

    rows: Any
    convert: Callable[[Any], list[Any]]


def write_json(content: object) -> bytes:
    """Strict JSON, with null for NaN and infinity. `content` may hold C-ordered NumPy arrays."""
    return orjson.dumps(content, None, orjson.OPT_SERIALIZE_NUMPY)


def write_large_json(content: object, more_bytes: int = 0) -> list[bytes | memoryview]:
    """The pieces of what `write_json` gives. Reserves a reply of those and `more_bytes`."""
    reserve_reply(_size(content) + more_bytes, "its reply")
    return list(_pieces(content))


def body_of(parts: list[bytes | memoryview]) -> Body:
    pieces = Pieces(parts)
    return pieces if len(pieces) > _JOINED_BYTES else b"".join(parts)


def _pieces(content: Any) -> Iterator[bytes]:
    if isinstance(content, dict):
        for number, (key, value) in enumerate(content.items()):
            yield b"%b%b:" % (b"," if number else b"{", write_json(key))
            yield from _pieces(value)
        yield b"}" if content else b"{}"
    elif isinstance(content, Converted):
        yield from _list(content.rows, content.convert, _size(content))
    elif isinstance(content, list | np.ndarray) and (size := _size(content)) > _PIECE_BYTES:
        yield from _list(content, lambda rows: rows, size)
    else:
        yield write_json(content)


def _list(rows: Any, convert: Callable[[Any], Any], size: int) -> Iterator[bytes]:
    step = len(rows) * _PIECE_BYTES // max(size, 1)
    for start in range(0, len(rows), step or 1):
        opening = b"," if start else b"["
        if step:
            yield opening + write_json(convert(rows[start : start + step]))[1:-1]
        else:
            yield opening
            yield from _pieces(convert(rows[start : start + 1])[0])
    yield b"]" if len(rows) else b"[]"


def _size(content: Any) -> int:
    """About the most bytes that it can take. A long list is judged by a few of its items."""
    if isinstance(content, Converted):
        rows = content.rows
        if isinstance(rows, np.ndarray) and rows.dtype.kind == "f":
            return rows.size * _NUMBER_BYTES
        return _sampled(len(rows), lambda at: content.convert(rows[at : at + 1])[0])
    if isinstance(content, np.ndarray):
        return content.size * (_FLOAT32_BYTES if content.itemsize <= 4 else _NUMBER_BYTES)
    if isinstance(content, dict):
        return sum(len(key) + 4 + _size(value) for key, value in content.items())
    if isinstance(content, list | tuple):
        return _sampled(len(content), content.__getitem__)
    return len(content) + 3 if isinstance(content, str) else _NUMBER_BYTES


def _sampled(count: int, item: Callable[[int], Any]) -> int:
    places = range(0, count, 1 + count // _SAMPLED_ITEMS)
    return 2 + count * sum(_size(item(at)) for at in places) // max(len(places), 1)
