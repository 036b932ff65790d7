"""What a JPEG's headers say of its scans, which Pillow does not tell."""

import math
import re
from collections.abc import Iterator
from itertools import islice

_MARKER = re.compile(rb"\xff([^\x00\xff])")
_MARKERS_WITH_NO_LENGTH = bytes([0x01, *range(0xD0, 0xDA)])
_START_OF_SCAN = 0xDA
_SEQUENTIAL_FRAMES, _PROGRESSIVE_FRAMES = b"\xc0\xc1\xc9", b"\xc2\xca"
_FRAMES = _SEQUENTIAL_FRAMES + _PROGRESSIVE_FRAMES + b"\xc3\xc5\xc6\xc7\xcb\xcd\xce\xcf"
_END = b"\xff\xd9"
# libjpeg reads this far ahead of the last bit that it needs.
_READ_AHEAD = bytes(8)
_COEFFICIENTS = 64
# Encoders write about ten scans.
_MOST_SEGMENTS = 1000


def with_an_end(content: bytes) -> bytes:
    """Some cameras leave out the end marker, which libjpeg waits for.

    Given one, it would also fill a picture that was cut short with grey. So a marker is added only
    once every scan is there. A single scan needs none, but only some bytes to look ahead into.
    """
    if content.endswith(_END):
        return content
    return content + (_END if _has_every_scan(content) else _READ_AHEAD)


def frame_pixels(content: bytes) -> int:
    frame = next((segment for marker, segment in _segments(content) if marker in _FRAMES), b"")
    return int.from_bytes(frame[1:3]) * int.from_bytes(frame[3:5])


def buffer_bytes(content: bytes) -> float:
    """For each pixel. Unless one scan has all, the whole picture is kept until the last scan."""
    frame, kind, scan = b"", 0, b""
    for marker, segment in _segments(content):
        if marker in _FRAMES:
            frame, kind = segment, marker
        elif marker == _START_OF_SCAN:
            scan = segment
            break
    # The second of a channel's three bytes says how finely it is sampled, across and down.
    sampling = [divmod(byte, 16) for byte in frame[7::3]]
    if kind in _SEQUENTIAL_FRAMES and scan[:1] == bytes([len(sampling)]):
        return 0
    finest = math.prod(map(max, zip(*sampling, strict=True)))
    samples = sum(across * down for across, down in sampling) / max(finest, 1)
    return samples * (2 if kind in _SEQUENTIAL_FRAMES + _PROGRESSIVE_FRAMES else 4)


def _has_every_scan(content: bytes) -> bool:
    """Whether it is progressive, and the scans reach the last bit of every coefficient."""
    lacking: dict[int, set[int]] = {}
    for marker, segment in islice(_segments(content), _MOST_SEGMENTS):
        if marker in _PROGRESSIVE_FRAMES:
            lacking = {channel: set(range(_COEFFICIENTS)) for channel in segment[6::3]}
        elif marker in _FRAMES:
            return False
        elif marker == _START_OF_SCAN and len(segment) > 3:
            first, last, bits = segment[-3:]
            for channel in segment[1:-3:2] if bits % 16 == 0 else ():
                lacking.get(channel, set()).difference_update(range(first, last + 1))
            if lacking and not any(lacking.values()):
                return True
    return False


def _segments(content: bytes) -> Iterator[tuple[int, bytes]]:
    """Each marker that has a length, with the bytes after that."""
    at = 2
    while found := _MARKER.search(content, at):
        marker, at = found[1][0], found.end()
        if marker not in _MARKERS_WITH_NO_LENGTH:
            end = at + int.from_bytes(content[at : at + 2])
            yield marker, content[at + 2 : end]
            at = end
