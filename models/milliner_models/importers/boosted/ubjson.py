"""Universal Binary JSON, in which XGBoost saves a model unless the file's name ends in .json."""

import struct
from typing import Any

import numpy as np

_NUMBERS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}
# An object's first key starts with the type of its length. JSON has a quotation mark there.
STARTS = tuple(b"{" + marker for marker in (b"i", b"U", b"I", b"l", b"L"))


def decode_ubjson(content: bytes) -> Any:
    """An array of one type of number comes as a NumPy array. Raises ValueError."""
    return _Reader(content).value()


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, 0

    def value(self) -> Any:
        marker = self._take(1)
        if code := _NUMBERS.get(marker):
            return struct.unpack(code, self._take(struct.calcsize(code)))[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == b"S":
            return self._text()
        if marker == b"[":
            return self._array()
        if marker != b"{":
            raise ValueError(f"byte {self._at:,} starts no value")
        entries = {}
        while not self._passes(b"}"):
            key = self._text()
            entries[key] = self.value()
        return entries

    def _array(self) -> Any:
        if self._passes(b"$"):
            code = _NUMBERS.get(self._take(1))
            if code is None or not self._passes(b"#"):
                raise ValueError(f"byte {self._at:,} starts no array of numbers")
            return np.frombuffer(self._take(self._length() * struct.calcsize(code)), code)
        if self._passes(b"#"):
            return [self.value() for _ in range(self._length())]
        values = []
        while not self._passes(b"]"):
            values.append(self.value())
        return values

    def _text(self) -> str:
        return self._take(self._length()).decode()

    def _length(self) -> int:
        if type(length := self.value()) is not int or length < 0:
            raise ValueError(f"byte {self._at:,} ends no length")
        return length

    def _passes(self, marker: bytes) -> bool:
        found = self._content.startswith(marker, self._at)
        self._at += found
        return found

    def _take(self, count: int) -> bytes:
        start, self._at = self._at, self._at + count
        if self._at > len(self._content):
            raise ValueError("it is cut short")
        return self._content[start : self._at]
