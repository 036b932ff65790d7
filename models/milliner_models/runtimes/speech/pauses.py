"""Finds where a recording may hold speech, and cuts it at pauses into pieces that a model can take.

Speech rises and falls several times a second, so whatever holds its level for longer is background.
Bangs and music pass this test too; the model itself has the last word on those.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.spec.arrays import Array
from milliner_models.system.slices import checkpoint

HOP = SAMPLE_RATE // 50
_WINDOW = 512
_BAND_EDGES = np.array([100, 350, 650, 1000, 1450, 2000, 2600, 3300, 4000]) * _WINDOW // SAMPLE_RATE
# About the power in a band of the last bit of a 16-bit recording.
_INAUDIBLE, _FAINT = 1e-6, 0.003
_ABOVE_BACKGROUND = 4.0

# In frames of 20 ms.
_SMOOTHING = 5
_STEADY = 75
_MARGIN = 12
_BREATH = 5
_NEAR = 3
LONG_PAUSE = 50
_LONGEST_PIECE = 800
_BLOCK = 500
_PASSAGE = 6000
# Whether a piece starts at a frame, and where it stops, depends on this much sound around it.
_BEFORE, _AFTER = 400, 1200


class Piece(NamedTuple):
    """From frame `start` up to frame `stop`."""

    start: int
    stop: int


class Passage:
    """A recording from its frame `first` up to its sample `end`."""

    def __init__(self, samples: Array, first: int = 0, goes_on_as: int = 0) -> None:
        """Sound that is still arriving is taken to go on as its last `goes_on_as` frames did."""
        self._samples, self._first = samples, first
        # A recording of more bits may be faint throughout, and still clear.
        faintness = np.clip(max(samples.max(), -samples.min()) / _FAINT, 1e-3, 1)
        bands = _moving_mean(_band_powers(samples), _SMOOTHING) + _INAUDIBLE * faintness**2
        ahead = (
            np.tile(bands[:, -goes_on_as:], _STEADY // goes_on_as) if goes_on_as else bands[:, :0]
        )
        background = _background(np.hstack([bands, ahead]))[:, : bands.shape[1]]
        self._active = (bands / background).mean(axis=0) > _ABOVE_BACKGROUND
        self._level = np.log(bands.sum(axis=0))
        self.end, self.nbytes = first * HOP + len(samples), samples.nbytes

    def samples(self, piece: Piece) -> Array:
        return self._samples[(piece.start - self._first) * HOP : (piece.stop - self._first) * HOP]

    def span(self, piece: Piece) -> tuple[float, float]:
        """Its start and its end, in seconds."""
        start, end = (min(frame * HOP, self.end) / SAMPLE_RATE for frame in piece)
        return start, end

    def active(self, piece: Piece) -> Array:
        """Its frames that stand out from the background."""
        flags = self._active[piece.start - self._first : piece.stop - self._first]
        return piece.start + np.flatnonzero(flags)

    def sounding(self, piece: Piece) -> Piece:
        """Without the quiet at its ends, unless it is all quiet."""
        active = self.active(piece)
        return Piece(int(active[0]), int(active[-1]) + 1) if len(active) else piece

    def quiet_end(self, piece: Piece) -> int:
        """How many of its last frames are quiet."""
        return piece.stop - self.sounding(piece).stop

    def quietest(self, near: int) -> tuple[float, int]:
        """The level of the quietest frame within a few of this one, and which that is."""
        first = max(near - _NEAR, self._first)
        level = self._level[first - self._first : near + _NEAR + 1 - self._first]
        return float(level.min()), first + int(level.argmin())

    def breaths(self, piece: Piece, apart: int) -> list[int]:
        """The middles of its short pauses, longest first while they stay this many frames apart."""
        active = self.active(piece)
        gaps = np.diff(active)
        edges = [int(end) for end in self.sounding(piece)]
        for place in sorted(np.flatnonzero(gaps > _BREATH), key=lambda place: -gaps[place]):
            middle = int(active[place] + gaps[place] // 2)
            if all(abs(middle - edge) >= apart for edge in edges):
                edges.append(middle)
        return sorted(edges[2:])

    def pieces(self, since: int = 0, pause: int = LONG_PAUSE) -> list[Piece]:
        """From this frame on, which is in a pause or is the end of a piece."""
        active, end = self._first + np.flatnonzero(self._active), self._first + len(self._level)
        runs = np.split(active, np.flatnonzero(np.diff(active) > pause) + 1)
        waiting = [
            Piece(max(since, int(run[0]) - _MARGIN), min(end, int(run[-1]) + 1 + _MARGIN))
            for run in reversed(runs)
            if np.count_nonzero(run >= since) >= _SMOOTHING
        ]
        pieces = []
        while waiting:
            piece = waiting.pop()
            if piece.stop - piece.start > _LONGEST_PIECE:
                waiting += reversed(self.cut(piece))
            else:
                pieces.append(piece)
        return pieces

    def cut(self, piece: Piece) -> tuple[Piece, Piece]:
        """The two sides of the quietest moment that leaves neither short nor the first too long."""
        shortest = min(piece.stop - piece.start, _LONGEST_PIECE) // 5
        first, last = (
            piece.start + shortest,
            min(piece.stop - shortest, piece.start + _LONGEST_PIECE),
        )
        # Over 0.3 s, since the closure of a p or a t is quiet too, but briefer.
        around = self._level[None, piece.start - self._first : last + shortest - self._first]
        level = _moving_mean(around, 15)[0]
        middle = first + int(level[shortest : last - piece.start].argmin())
        return Piece(piece.start, middle), Piece(middle, piece.stop)


def passages(blocks: Iterable[Array]) -> Iterator[tuple[Passage, list[Piece]]]:
    """Two minutes at a time, with the very pieces that the whole recording would give.

    _BEFORE   pieces start here   _AFTER
    |-------|-------------------|--------|
    first   since               settled
    """
    held: list[Array] = []
    first = since = count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count >= _PASSAGE * HOP:
            held = [np.concatenate(held)]
            passage, settled = Passage(held[0], first), first + count // HOP - _AFTER
            pieces = [piece for piece in passage.pieces(since) if piece.start < settled]
            yield passage, pieces
            since = max(settled, pieces[-1].stop if pieces else 0)
            held = [held[0][(since - _BEFORE - first) * HOP :].copy()]
            first, count = since - _BEFORE, len(held[0])
    passage = Passage(np.concatenate(held), first)
    yield passage, passage.pieces(since)


def _band_powers(samples: Array) -> Array:
    """[bands, frames], a block at a time to bound the memory."""
    padded = np.pad(samples, (_WINDOW - HOP) // 2, "reflect")
    frames = sliding_window_view(np.pad(padded, (0, HOP - 1), "reflect"), _WINDOW)[::HOP]
    taper = np.hanning(_WINDOW).astype(np.float32)
    blocks = []
    for start in range(0, len(frames), _BLOCK):
        checkpoint()
        power = np.abs(np.fft.rfft(frames[start : start + _BLOCK] * taper)) ** 2
        blocks.append([power[:, low:high].sum(axis=1) for low, high in pairwise(_BAND_EDGES)])
    return np.hstack(blocks)


def _moving_mean(rows: Array, width: int) -> Array:
    padded = np.pad(rows, [(0, 0), (width // 2, width // 2)], "reflect")
    means: Array = sliding_window_view(padded, width, axis=1).mean(axis=2)
    return means


def _background(bands: Array) -> Array:
    """For each frame, the highest level that is held throughout some stretch around it."""
    width = min(_STEADY, bands.shape[1])
    held = _running(np.minimum, bands, width)
    return _running(np.maximum, np.pad(held, [(0, 0), (width - 1, width - 1)]), width)


def _running(extreme: np.ufunc, rows: Array, width: int) -> Array:
    """The extreme of each run of `width` values. Each pass doubles the run that it covers."""
    covered = 1
    while step := min(covered, width - covered):
        rows, covered = extreme(rows[:, :-step], rows[:, step:]), covered + step
    return rows
