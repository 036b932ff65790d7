"""A recording's bytes -> the packets of its sound tracks, measured before any is decoded."""

import contextlib
import io
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.system.slices import checkpoint

# FFmpeg also reads playlists, which name other files and URLs. It gets no protocol to open one.
_ONLY_RECORDINGS = {
    "format_whitelist": "wav,w64,flac,mp3,mov,aac,caf,aiff,au,amr,asf,ogg,matroska",
    "protocol_whitelist": "none",
    # Nothing is decoded just to describe a stream, so a cover or a video track costs nothing.
    "codec_whitelist": "none",
    # Otherwise FFmpeg searches a WAV's samples for a compressed stream, which outlasts decoding it.
    "max_probe_packets": "0",
}
# Opus has the shortest packets, of 2.5 ms.
_PACKETS_A_SECOND = 400
# A recording with more packets is read twice, since they would take far more memory than its file.
_KEPT_PACKETS = 1024
# These containers have no timestamps, so a packet's duration is that of its samples.
_UNTIMED = ("wav", "w64", "flac", "caf", "aiff", "au")
# All the frames of a packet are decoded at once. No encoder comes near these limits.
_MOST_PCM_BYTES, _MOST_LOSSLESS_BYTES, _MOST_LOSSY_BYTES = 1 << 24, 1 << 20, 1 << 16
# A FLAC frame of ten bytes can hold seconds of silence. Other bytes look like its header by chance.
_FLAC_HEADER = re.compile(rb"\xff[\xf8\xf9][\x10-\xfe][\x00-\xae]")
_MOST_FLAC_HEADERS = 48
# A recording is one slice of work for each stretch this long.
SLICE_SECONDS = 16
# Packets state a little more than they decode to.
SPARE_SECONDS = 2
_MOST_TRACKS = 8
_MOST_READ_ERRORS = 256
# A recorder that was killed leaves a ragged end, of no more than this share of the file.
_RAGGED_END = 0.1


class Track(NamedTuple):
    decoder: Any
    packets: Iterable[Any]
    # In seconds.
    start: float
    length: float


@contextlib.contextmanager
def sound_tracks(content: bytes, max_seconds: float) -> Iterator[list[Track]]:
    """Each has its own reader, so none waits in memory for another, however they are laid out."""
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(_Reader(content))
        indexes = _heard_together(first.container)
        readers = [first, *(stack.enter_context(_Reader(content)) for _ in indexes[1:])]
        yield [_track(*pair, max_seconds) for pair in zip(readers, indexes, strict=True)]


def checkpoint_at(seconds: float) -> None:
    checkpoint(math.ceil(seconds / SLICE_SECONDS))


def undecodable(message: str) -> InvalidInput:
    return InvalidInput(message, code="invalid_audio")


def damaged_part_way() -> InvalidInput:
    return undecodable("The recording is damaged part-way through, and much of it cannot be read.")


def too_long(max_seconds: float) -> TooLarge:
    return TooLarge(f"The recording is longer than the limit of {max_seconds:,g} seconds.")


class _Reader(contextlib.AbstractContextManager["_Reader"]):
    def __init__(self, content: bytes) -> None:
        import av

        self.content, self._file = content, io.BytesIO(content)
        options: dict[str, Any] = {"container_options": _ONLY_RECORDINGS}
        try:
            self.container: Any = av.open(self._file, "r", **options)
        except UnicodeDecodeError:
            # Only PyAV 18 refuses a tag that is not UTF-8, and only it has this argument.
            self._file = io.BytesIO(content)
            options["metadata_errors"] = "ignore"
            self.container = av.open(self._file, "r", **options)

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def packets(self, index: int) -> Iterator[Any]:
        """Reads on after an error, since most formats can find their place again."""
        import av

        count = 0
        for _ in range(_MOST_READ_ERRORS):
            with contextlib.suppress(av.FFmpegError):
                for packet in self.container.demux(self.container.streams[index]):
                    if (count := count + 1) % _KEPT_PACKETS == 0:
                        checkpoint(count // (_PACKETS_A_SECOND * SLICE_SECONDS))
                    if packet.size:
                        yield packet
                return
            checkpoint()
        size, place = len(self.content), self._file.tell()
        if size - place - self.content.count(0, place) > _RAGGED_END * size:
            raise damaged_part_way()


def _heard_together(container: Any) -> list[int]:
    """The sides of a call, or a screen's sound and a microphone; not a film's other languages."""
    from av.stream import Disposition

    streams = [stream for stream in container.streams.audio if stream.codec_context]
    if not streams:
        raise undecodable("The file has no sound track that can be decoded.")
    first, *others = streams
    if others:
        instead = Disposition.dub | Disposition.comment | Disposition.visual_impaired
        languages = {None, "und", first.language}
        others = [s for s in others if s.language in languages and not s.disposition & instead]
    if len(others) >= _MOST_TRACKS:
        count = len(others) + 1
        raise undecodable(f"The file has {count} sound tracks; the limit is {_MOST_TRACKS}.")
    return [stream.index for stream in (first, *others)]


def _track(reader: _Reader, index: int, max_seconds: float) -> Track:
    """Reading packets is far quicker than decoding them, so a recording's length is known first."""
    stream, packets = reader.container.streams[index], reader.packets(index)
    first = list(islice(packets, _KEPT_PACKETS))
    if len(first) < _KEPT_PACKETS:
        length = _measure(first, stream, max_seconds)
    else:
        with _Reader(reader.content) as again:
            length = _measure(again.packets(index), stream, max_seconds)
    # What is timed before zero primes the decoder, which drops it.
    start = max(first[0].pts or 0, 0) * float(stream.time_base or 0) if first else math.inf
    return Track(stream.codec_context, chain(first, packets), start, length)


def _measure(packets: Iterable[Any], stream: Any, max_seconds: float) -> float:
    seconds, count, tick = 0.0, 0, float(stream.time_base or 0)
    # A pause in the recording can stretch one packet's stated duration.
    longest = math.inf if stream.container.format.name in _UNTIMED else 1.0
    codec = stream.codec_context.codec
    is_flac = codec.name == "flac"
    most_bytes = _MOST_LOSSLESS_BYTES if codec.lossless else _MOST_LOSSY_BYTES
    most_bytes = _MOST_PCM_BYTES if codec.name.startswith("pcm_") else most_bytes
    for count, packet in enumerate(packets, 1):
        if packet.size > most_bytes or (is_flac and _has_many_frames(packet)):
            raise undecodable("The recording is damaged: one packet holds far too much sound.")
        seconds += min((packet.duration or 0) * tick, longest)
        if max(seconds, count / _PACKETS_A_SECOND) > max_seconds + SPARE_SECONDS:
            raise too_long(max_seconds)
        if count % _KEPT_PACKETS == 0:
            checkpoint_at(seconds)
    checkpoint_at(seconds)
    return max(seconds, count / _PACKETS_A_SECOND)


def _has_many_frames(flac_packet: Any) -> bool:
    return len(_FLAC_HEADER.findall(flac_packet)) > _MOST_FLAC_HEADERS
