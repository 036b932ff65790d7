"""Where the lines and rows of a block of CSV are, found with NumPy and only when asked for."""

import io
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from milliner_models.inputs.files.text import count
from milliner_models.spec.arrays import Array

_NEAR_BYTES = 1 << 16
_LINE_FEED, _RETURN, _QUOTE, _SPACE = b'\n\r" '


class Lines:
    """`text` ends at the end of a line, and leaves no quotation mark open."""

    def __init__(self, text: bytes) -> None:
        self.text, self._data = text, np.frombuffer(text, np.uint8)
        returns = self._places(_RETURN) if b"\r" in text else np.zeros(0, int)
        # Old Macs end a line with a carriage return alone.
        self._lone_returns = returns[self._data.take(returns + 1, mode="clip") != _LINE_FEED]
        self.count = count(text, "\n") + len(self._lone_returns)

    @cached_property
    def row_starts(self) -> Array:
        """The line on which each row starts, and last the number of lines."""
        return np.flatnonzero(~self._is_quoted(self._bounds))

    def with_line_feeds(self) -> bytes:
        """The text, in which every row ends with a line feed."""
        if not len(self._lone_returns):
            return self.text
        data = self._data.copy()
        data[self._lone_returns[~self._is_quoted(self._lone_returns)]] = _LINE_FEED
        return data.tobytes()

    def has_space_before_quotes(self, separator: str) -> bool:
        """As in `a, "b"`, where Polars would take the marks for text."""
        opening = self._quotes[::2]
        spaced = opening[self._data[opening - 1] == _SPACE]
        return bool(np.isin(self._data[spaced - 2], (ord(separator), _SPACE, _LINE_FEED)).any())

    def are_blank(self) -> Array:
        return np.isin(self._data[self._bounds[:-1]], (_LINE_FEED, _RETURN))

    def rows_of_full_lines(self, separator: str, width: int) -> Iterator[list[str]]:
        """The lines of each row in which two have enough separators to be rows by themselves."""
        places, starts = self._places(ord(separator)), self._bounds[self.row_starts]
        is_spaced = self._data[places + 1] == _SPACE
        # A space marks a comma of prose, unless spaces follow the commas between cells too.
        if separator != "\t" and self._is_quoted(places[is_spaced]).all():
            places = places[~is_spaced]
        is_full = np.diff(places.searchsorted(self._bounds)) >= width - 1
        for row in np.flatnonzero(np.add.reduceat(is_full, self.row_starts[:-1]) > 1).tolist():
            yield split_lines(self.text[starts[row] : starts[row + 1]])

    @cached_property
    def _bounds(self) -> Array:
        """Where each line starts, and where the last one ends."""
        ends: Array = np.concatenate([[-1], self._places(_LINE_FEED), self._lone_returns])
        return np.sort(ends + 1, kind="stable")

    @cached_property
    def _quotes(self) -> Array:
        return self._places(_QUOTE)

    def _is_quoted(self, places: Array) -> Array:
        return np.asarray(self._quotes.searchsorted(places) % 2 == 1)

    def _places(self, byte: int) -> Array:
        return np.flatnonzero(self._data == byte)


def split_lines(block: bytes) -> list[str]:
    """Each with its line end."""
    return io.StringIO(block.decode(), newline="").readlines()


def outside_quotes(block: bytes) -> int:
    """The end of the last line that leaves no quotation mark open, or 0 if none is near."""
    end, open_quotes = len(block), count(block, '"') % 2
    while open_quotes and end > max(0, len(block) - _NEAR_BYTES):
        start = block.rfind(b"\n", 0, end - 1) + 1
        end, open_quotes = start, (open_quotes + block.count(b'"', start, end)) % 2
    return 0 if open_quotes else end
