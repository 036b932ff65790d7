"""The bytes of a recording -> mono samples. The format is known by the bytes, never by a name."""

import contextlib
import io
import re
import wave
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

import numpy as np

from milliner_models.errors import TooLarge
from milliner_models.inputs.media.audio_packets import (
    SLICE_SECONDS,
    SPARE_SECONDS,
    Track,
    checkpoint_at,
    damaged_part_way,
    sound_tracks,
    too_long,
    undecodable,
)
from milliner_models.inputs.media.audio_parts import Part, mended, parts_of, wav_ends_at
from milliner_models.inputs.media.channels import Downmix, mixed_tracks
from milliner_models.inputs.media.resampling import Resampler
from milliner_models.spec.arrays import Array
from milliner_models.system.memory import reserved

MAX_BYTES = 1 << 30
MAX_SECONDS = 3600.0
MIN_RATE, MAX_RATE = 1000, 384_000
MAX_CHANNELS = 32
# Samples of all channels at the recording's own rate: an hour of 5.1 sound at 48 kHz fits.
MAX_SAMPLES = 1 << 30
FORMATS = "wav, flac, mp3, m4a, AAC, caf, AIFF, 3gp, AMR, WMA, Ogg or WebM"

_MOST_FRAME_SAMPLES = 1 << 24
_BLOCK_SAMPLES = 1 << 15
# Silence stands in for packets that fail, unless they pass both this length and this share.
_MOST_LOST_SECONDS, _MOST_LOST_SHARE = 1.0, 0.25
# A joined file that was cut short this soon after a join has nothing there but a header.
_STUB_BYTES = 8192
# Apple pads a WAV's header to this length.
_WAV_HEADER_BYTES = 4096
# An ID3 tag's flags and size, in seven bits a byte; or an APE tag's size.
_TAG = re.compile(rb"ID3[\x02-\x04].(.)([\0-\x7f]{4})|APETAGEX....(....)", re.DOTALL)
_ID3_HEADER_BYTES, _ID3_HAS_FOOTER, _APE_HEADER_BYTES = 10, 0x10, 32
_MOST_TAGS = 16


def decode_audio(content: bytes, sample_rate: int, max_seconds: float = MAX_SECONDS) -> Array:
    """The blocks of `stream_audio`, joined."""
    blocks: list[Array] = []
    room = 0
    with contextlib.ExitStack() as memory:
        for block in stream_audio(content, sample_rate, max_seconds):
            if (room := room - block.nbytes) < 0:
                # In growing steps, since each may be a call to the server's event loop.
                more = block.nbytes * (1 + len(blocks) // 2)
                memory.enter_context(reserved(2 * more, "the recording's samples"))
                room += more
            blocks.append(block)
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def stream_audio(
    content: bytes, sample_rate: int, max_seconds: float = MAX_SECONDS
) -> Iterator[Array]:
    """Blocks of float32 samples within ±1, mixed to one channel, decoded as they are taken.

    A file cut short gives what it holds, and files joined end to end are heard in turn.
    """
    if len(content) > MAX_BYTES:
        raise TooLarge(f"The recording is over the limit of {MAX_BYTES:,} bytes.")
    content = _without_tags(content)
    levels = _plain_levels(content, sample_rate, int(min(max_seconds * sample_rate, MAX_SAMPLES)))
    if levels is None:
        yield from _decoded(content, sample_rate, max_seconds)
        return
    step = SLICE_SECONDS * sample_rate
    for start in range(0, len(levels), step):
        checkpoint_at(len(levels) / sample_rate)
        yield _from_levels(levels[start : start + step])


def plain_wav(content: bytes, sample_rate: int, most_samples: int) -> Array | None:
    """The samples of a whole 16-bit mono WAV at this rate, which needs no decoder."""
    levels = _plain_levels(content, sample_rate, most_samples)
    return None if levels is None else _from_levels(levels)


def _without_tags(content: bytes) -> bytes:
    """Taggers put theirs in front of any format, and FFmpeg takes a large one for an MP3's."""
    start = 0
    for _ in range(_MOST_TAGS):
        if not (tag := _TAG.match(content, start)):
            break
        flags, id3_size, ape_size = tag.groups()
        if ape_size:
            start += _APE_HEADER_BYTES + int.from_bytes(ape_size, "little")
        else:
            start += _ID3_HEADER_BYTES * (2 if flags[0] & _ID3_HAS_FOOTER else 1)
            start += sum(byte << 7 * place for place, byte in enumerate(reversed(id3_size)))
    return content[start:] or content


def _plain_levels(content: bytes, sample_rate: int, most_samples: int) -> Array | None:
    header = io.BytesIO(content[:_WAV_HEADER_BYTES])
    with contextlib.suppress(wave.Error, EOFError, RuntimeError), wave.open(header) as file:
        channels, width, rate, count, *_ = file.getparams()
        held = (len(content) - header.tell()) // 2
        if (channels, width, rate) == (1, 2, sample_rate) and 0 < count <= min(held, most_samples):
            levels: Array = np.frombuffer(content, "<i2", count, header.tell())
            return levels if wav_ends_at(content, header.tell() + 2 * count) else None
    return None


def _from_levels(levels: Array) -> Array:
    return np.asarray(levels * np.float32(2**-15))


class _Limits:
    """Counts what is decoded, over all of a file's parts and tracks."""

    def __init__(self, max_seconds: float) -> None:
        self.max_seconds, self.seconds, self._samples = max_seconds, 0.0, 0

    def reach(self, seconds: float) -> None:
        if seconds > self.max_seconds + 1e-6:
            raise too_long(self.max_seconds)
        self.seconds = max(self.seconds, seconds)
        checkpoint_at(self.seconds)

    def kept_by(self, frames: Iterable[Any], seconds: float) -> Iterator[Any]:
        """For frames that start this far into the file."""
        for frame in frames:
            rate, channels = frame.sample_rate, frame.layout.nb_channels
            if not MIN_RATE <= rate <= MAX_RATE or channels > MAX_CHANNELS:
                raise undecodable(
                    f"The recording has {channels} channels at {rate:,} Hz; the limits are "
                    f"{MAX_CHANNELS} channels and {MIN_RATE:,} to {MAX_RATE:,} Hz."
                )
            self.reach(seconds := seconds + frame.samples / rate)
            self._samples += frame.samples * channels
            if self._samples > MAX_SAMPLES:
                raise TooLarge(
                    f"The recording's channels hold over {MAX_SAMPLES:,} samples in all."
                )
            yield frame


def _decoded(content: bytes, sample_rate: int, max_seconds: float) -> Iterator[Array]:
    import av

    limits, is_empty = _Limits(max_seconds), True
    try:
        for part in _measured_parts(content, max_seconds):
            with mended(content, part) as file, sound_tracks(file, max_seconds) as tracks:
                for block in _mixed(tracks, sample_rate, limits):
                    is_empty = False
                    yield block
    except (av.FFmpegError, OSError) as error:
        problem = "is damaged or in another format" if content else "is empty"
        raise undecodable(f"The recording {problem}. Send {FORMATS}.") from error
    if is_empty:
        raise undecodable("The recording holds no sound: it ends after its header, or is damaged.")


def _measured_parts(content: bytes, max_seconds: float) -> list[Part]:
    """Like a single recording, joined ones tell their whole length before any is decoded."""
    import av

    parts, seconds = parts_of(content), 0.0
    for part in parts[:] if len(parts) > 1 else ():
        try:
            with mended(content, part) as file, sound_tracks(file, max_seconds) as tracks:
                seconds += max(track.length for track in tracks)
        except (av.FFmpegError, OSError):
            if part.stop - part.start > _STUB_BYTES:
                raise
            parts.remove(part)
        if seconds > max_seconds + SPARE_SECONDS:
            raise too_long(max_seconds)
        checkpoint_at(seconds)
    return parts


def _mixed(tracks: list[Track], sample_rate: int, limits: _Limits) -> Iterator[Array]:
    import av

    before, earliest = limits.seconds, min(track.start for track in tracks)
    if len(tracks) == 1:
        return _samples(tracks[0], sample_rate, limits, before)
    heard = []
    for track in tracks:
        delay = track.start - earliest
        blocks = _samples(track, sample_rate, limits, before + delay)
        with contextlib.suppress(av.FFmpegError):  # The other tracks may do without this one.
            if (first := next(blocks, None)) is not None:
                heard.append((round(delay * sample_rate), chain([first], blocks)))
    return mixed_tracks(heard)


def _samples(track: Track, sample_rate: int, limits: _Limits, start: float) -> Iterator[Array]:
    frames = limits.kept_by(_joined(_frames(track.packets, track.decoder)), start)
    for block in _resampled(frames, sample_rate):
        samples = block.clip(-1, 1)
        samples[np.isnan(samples)] = 0
        yield samples


def _frames(packets: Iterable[Any], decoder: Any) -> Iterator[Any]:
    """A packet that fails, as AMR's comfort noise does, becomes as much silence as the last one."""
    import av

    decoder.options = {"max_samples": str(_MOST_FRAME_SAMPLES)}
    decoder.open()  # One that cannot be opened must not be used again.
    last, count, lost = None, 0, 0
    for packet in chain(packets, [None]):
        count += 1
        try:
            for last in decoder.decode(packet):
                yield last
        except av.FFmpegError:
            if packet is None:
                break
            # Zeros are what a download had yet to fill in.
            lost += not decoder.name.startswith("amr") and any(bytes(packet))
            if last is not None:
                silence = av.AudioFrame("s16", last.layout, last.samples)
                silence.planes[0].update(bytes(silence.planes[0].buffer_size))
                silence.sample_rate = last.sample_rate
                yield silence
    is_long = last is not None and lost * last.samples > _MOST_LOST_SECONDS * last.sample_rate
    if is_long and lost > _MOST_LOST_SHARE * count:
        raise damaged_part_way()


def _joined(frames: Iterable[Any]) -> Iterator[Any]:
    """Joins frames into blocks. They are so short that the cost of each call would dominate."""
    import av

    for _, alike in groupby(frames, _sample_format):
        queue = av.AudioFifo()
        for frame in alike:
            frame.pts = None  # The queue would refuse a gap between timestamps.
            queue.write(frame)
            while queue.samples >= _BLOCK_SAMPLES:
                yield queue.read(_BLOCK_SAMPLES)
        if queue.samples:
            yield queue.read()


def _sample_format(frame: Any) -> tuple[int, str, str]:
    """These may change part-way through a file that was made by joining others."""
    return frame.sample_rate, frame.layout.name, frame.format.name


def _resampled(frames: Iterable[Any], sample_rate: int) -> Iterator[Array]:
    for _, alike in groupby(frames, _sample_format):
        first = next(alike)
        resample = Resampler(first, sample_rate)
        channels, mix = resample.channels, Downmix(resample.channels)
        for frame in chain([first], alike, [None]):
            for samples in resample(frame):
                yield samples if channels == 1 else mix(samples.reshape(-1, channels))
