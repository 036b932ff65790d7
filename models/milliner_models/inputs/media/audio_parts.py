"""Finds the recordings in a file, where FFmpeg would trust the first header and stop early.

Files get joined end to end, and a recorder that is killed leaves a header that states too little.
"""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from milliner_models.inputs.media.audio_packets import damaged_part_way, undecodable
from milliner_models.inputs.media.wav_scale import Rescaling, rescaling
from milliner_models.system.memory import reserved
from milliner_models.system.slices import checkpoint

# An hour, in the pieces of a second that a speech synthesiser may send.
_MOST_PARTS = 4096
_MOST_CHUNKS, _MOST_BOXES = 64, 1 << 18
# Fewer stray bytes than this after the samples are a tag or padding.
_STRAY_BYTES = 4096
# AIFF and CAF have a few bytes before their first sample.
_EMPTY_BYTES = 8
_SEARCH_BYTES, _LONGEST_SIGNATURE = 1 << 24, 16

_FLAC = b"fLaC\0\0\0\x22"
_ASF = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_OGG_FIRST_PAGE, _OGG_LATER_PAGE = b"OggS\0\2", re.compile(rb"OggS\0[^\x02]")
_MP4_FRAGMENT = b"moof\0\0\0\x10mfhd"
_AU_WITHOUT_SIZE = re.compile(rb"\.snd....\0\0\0\0", re.DOTALL)
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_TAG = re.compile(rb"\0?(ID3[\x02-\x04]|APETAGEX|LIST|id3 |ID3 )")
_NOT_ZERO = re.compile(rb"[^\0]")


class Part(NamedTuple):
    """One recording's bytes, and what to put right in them. Places count from the file's start."""

    start: int
    stop: int
    patches: tuple[tuple[int, bytes], ...] = ()
    rescaling: Rescaling | None = None


class _Chunked(NamedTuple):
    """A format of named chunks, each of which states its size."""

    signature: re.Pattern[bytes]
    first_chunk: int
    data_name: bytes
    order: Literal["little", "big"]
    size_bytes: int = 4
    alignment: int = 2


_WAV = _Chunked(re.compile(rb"R(?:IFF|F64)....WAVE", re.DOTALL), 12, b"data", "little")
_AIFF = _Chunked(re.compile(rb"FORM....AIF[FC]", re.DOTALL), 12, b"SSND", "big")
_CAF = _Chunked(re.compile(rb"caff\0\x01\0\0desc"), 8, b"data", "big", 8, 1)


def parts_of(content: bytes) -> list[Part]:
    """An ordinary file is one part, with nothing to put right."""
    parts = [_part_at(content, 0)]
    while parts[-1].stop < len(content):
        if len(parts) == _MOST_PARTS:
            raise undecodable(f"The file joins over {_MOST_PARTS:,} recordings.")
        checkpoint()
        parts.append(_part_at(content, parts[-1].stop))
    return parts


@contextlib.contextmanager
def mended(content: bytes, part: Part) -> Iterator[bytes]:
    """The part as a file of its own."""
    if part == Part(0, len(content)):
        yield content
        return
    with reserved(part.stop - part.start, "a mended copy of the recording"):
        file = io.BytesIO(memoryview(content)[part.start : part.stop])
        for place, patch in part.patches:
            file.seek(place - part.start)
            file.write(patch)
        if part.rescaling:
            part.rescaling.apply(file.getbuffer(), part.start)
        yield file.getvalue()


def wav_ends_at(content: bytes, end: int) -> bool:
    """Whether surely no sound follows the samples that end here. Never takes long."""
    end = _after_chunks(content, end, _WAV)
    return len(content) - end < _STRAY_BYTES and not _WAV.signature.search(content, end)


def _part_at(content: bytes, start: int) -> Part:
    for form in (_WAV, _AIFF, _CAF):
        if form.signature.match(content, start):
            return _chunked_part(content, start, form)
    if content.startswith(b"ftyp", start + 4):
        return Part(start, _mp4_end(content, start))
    if _AU_WITHOUT_SIZE.match(content, start):
        return Part(start, len(content), ((start + 8, b"\xff" * 4),))
    if content.startswith(_OGG_FIRST_PAGE, start):
        # Each of a recording's tracks has a first page, and these come together.
        later = _search(content, _OGG_LATER_PAGE, start)
        return Part(start, _search(content, _OGG_FIRST_PAGE, later))
    for signature in (_FLAC, _ASF):
        if content.startswith(signature, start):
            return Part(start, _search(content, signature, start + 1))
    return Part(start, len(content))  # FFmpeg reads on through the joins of the other formats.


def _search(content: bytes, sought: bytes | re.Pattern[bytes], start: int) -> int:
    """Where it next is, or else the file's end."""
    for first in range(start, len(content), _SEARCH_BYTES):
        if first > start:
            checkpoint()
        last = first + _SEARCH_BYTES + _LONGEST_SIGNATURE
        if isinstance(sought, bytes):
            if (place := content.find(sought, first, last)) >= 0:
                return place
        elif match := sought.search(content, first, last):
            return match.start()
    return len(content)


def _chunks(content: bytes, place: int, form: _Chunked) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and stated end of each one's body."""
    for _ in range(_MOST_CHUNKS):
        body = place + 4 + form.size_bytes
        is_next_file = form.signature.match(content, place)
        if body > len(content) or is_next_file or not _CHUNK_NAME.match(content, place):
            return
        size = int.from_bytes(content[place + 4 : body], form.order)
        yield content[place : place + 4], body, body + size
        place = body + size + size % form.alignment


def _after_chunks(content: bytes, place: int, form: _Chunked) -> int:
    """Passes over whole chunks. Writers differ on padding an odd size before them."""
    ends = (end for first in (place, place + 1) for *_, end in _chunks(content, first, form))
    return max((end for end in ends if end <= len(content)), default=place)


def _chunked_part(content: bytes, start: int, form: _Chunked) -> Part:
    chunks: dict[bytes, tuple[int, int]] = {}
    for name, body, end in _chunks(content, start + form.first_chunk, form):
        chunks[name] = body, end
        if name == form.data_name:
            break
    else:
        return Part(start, len(content))
    size_place, size_bytes = body - form.size_bytes, form.size_bytes
    if (wide := chunks.get(b"ds64")) and wide[1] - wide[0] >= 16:  # RF64 keeps its sizes here.
        size_place, size_bytes = wide[0] + 8, 8
        end = body + int.from_bytes(content[size_place : size_place + 8], "little")

    patches = []
    if end > len(content):  # It was cut short, or written to a pipe. FFmpeg reads it all.
        end = stop = len(content)
    else:
        known = _after_chunks(content, end, form)
        stop = _search(content, form.signature, known)
        if _are_samples(content, known, stop, is_all=end - body <= _EMPTY_BYTES):
            end = stop
            patches.append((size_place, (end - body).to_bytes(size_bytes, form.order)))
            if form is _AIFF:
                patches.append((start + 4, (stop - start - 8).to_bytes(4, "big")))
    if form is _WAV and b"fmt " in chunks:
        return Part(start, stop, tuple(patches), rescaling(content, chunks[b"fmt "][0], body, end))
    return Part(start, stop, tuple(patches))


def _are_samples(content: bytes, start: int, stop: int, is_all: bool) -> bool:
    """Of bytes that no chunk accounts for. `is_all` if the header admits to no samples."""
    if stop - start < (_EMPTY_BYTES if is_all else _STRAY_BYTES) or _TAG.match(content, start):
        return False
    return is_all or _search(content, _NOT_ZERO, start) < stop - _STRAY_BYTES // 2


def _mp4_end(content: bytes, start: int) -> int:
    place, stop, is_fragmented = start, len(content), False
    for count in range(1, _MOST_BOXES):
        name, size = content[place + 4 : place + 8], int.from_bytes(content[place : place + 4])
        if name == b"ftyp" and start < place < stop:
            stop = place
        elif name == b"moov" and stop < place:
            break
        elif name == b"moof":  # With no new index before it, it belongs to the same recording.
            stop, is_fragmented = len(content), True
        if size == 1:
            size = int.from_bytes(content[place + 8 : place + 16])
        if size < 8 or place + size > len(content) or not _CHUNK_NAME.match(name):
            # FFmpeg takes a broken box for the end of the file.
            if is_fragmented and _search(content, _MP4_FRAGMENT, place + 8) < len(content):
                raise damaged_part_way()
            break
        place += size
        if count % 1024 == 0:
            checkpoint()
    return stop
