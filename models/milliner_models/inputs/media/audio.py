"""The bytes of a recording -> mono samples. The format is known by the bytes, never by a name."""

import contextlib
import io
import wave
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

import numpy as np

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.spec.arrays import Array

MAX_BYTES = 1 << 30
MAX_SECONDS = 3600.0
MIN_RATE, MAX_RATE = 1000, 384_000
MAX_CHANNELS = 32
# Samples of all channels at the recording's own rate: an hour of 5.1 sound at 48 kHz fits.
MAX_SAMPLES = 1 << 30
FORMATS = "wav, flac, mp3, m4a, caf, 3gp, AMR, Ogg or WebM"

# FFmpeg also reads playlists, which name other files and URLs. It gets no protocol to open one.
_ONLY_RECORDINGS = {
    "format_whitelist": "wav,flac,mp3,mov,caf,amr,ogg,matroska",
    "protocol_whitelist": "none",
    # Nothing is decoded just to describe a stream, so a cover or a video track costs nothing.
    "codec_whitelist": "none",
    # Otherwise FFmpeg searches a WAV's samples for a compressed stream, which outlasts decoding it.
    "max_probe_packets": "0",
}
# Opus has the shortest packets, of 2.5 ms.
_PACKETS_A_SECOND = 400
_BLOCK_SAMPLES = 1 << 15
# Apple pads a WAV's header to this length.
_WAV_HEADER_BYTES = 4096


def decode_audio(content: bytes, sample_rate: int, max_seconds: float = MAX_SECONDS) -> Array:
    """Float32 samples within ±1, the mean of the channels. A file cut short gives what it holds."""
    if len(content) > MAX_BYTES:
        raise TooLarge(f"The recording is over the limit of {MAX_BYTES:,} bytes.")
    samples = plain_wav(content, sample_rate, int(min(max_seconds * sample_rate, MAX_SAMPLES)))
    return _decoded(content, sample_rate, max_seconds) if samples is None else samples


def plain_wav(content: bytes, sample_rate: int, most_samples: int) -> Array | None:
    """The samples of a whole 16-bit mono WAV at this rate, which needs no decoder."""
    header = io.BytesIO(content[:_WAV_HEADER_BYTES])
    with contextlib.suppress(wave.Error, EOFError, RuntimeError), wave.open(header) as file:
        channels, width, rate, count, *_ = file.getparams()
        held = (len(content) - header.tell()) // 2
        if (channels, width, rate) == (1, 2, sample_rate) and 0 < count <= min(held, most_samples):
            levels: Array = np.frombuffer(content, "<i2", count, header.tell())
            return np.asarray(levels * np.float32(2**-15))
    return None


def _decoded(content: bytes, sample_rate: int, max_seconds: float) -> Array:
    import av

    try:
        with _opened(content) as container:
            stream = next((s for s in container.streams.audio if s.codec_context), None)
            if stream is None:
                raise _undecodable("The file has no sound track that can be decoded.")
            frames = _frames(_packets(container, stream, max_seconds), stream.codec_context)
            blocks = _within_limits(_joined(frames), max_seconds)
            pieces = list(_resampled(blocks, sample_rate))
    except (av.FFmpegError, OSError) as error:
        problem = "is damaged or in another format" if content else "is empty"
        raise _undecodable(f"The recording {problem}. Send {FORMATS}.") from error
    if not pieces:
        raise _undecodable("The recording holds no sound: it ends after its header, or is damaged.")
    samples: Array = np.concatenate(pieces)
    samples[np.isnan(samples)] = 0
    return samples.clip(-1, 1, out=samples)


def _opened(content: bytes) -> Any:
    import av

    options: dict[str, Any] = {"container_options": _ONLY_RECORDINGS}
    try:
        return av.open(io.BytesIO(content), "r", **options)
    except UnicodeDecodeError:
        # Only PyAV 18 refuses a tag that is not UTF-8, and only it has this argument.
        options["metadata_errors"] = "ignore"
        return av.open(io.BytesIO(content), "r", **options)


def _packets(container: Any, stream: Any, max_seconds: float) -> list[Any]:
    """Reading packets is far quicker than decoding them, so most long recordings stop here."""
    import av

    packets, seconds, tick = [], 0.0, float(stream.time_base or 0)
    with contextlib.suppress(av.FFmpegError):  # a recorder that was killed leaves a ragged end
        for packet in container.demux(stream):
            if not packet.size:
                continue
            packets.append(packet)
            # A pause in the recording can stretch one packet's stated duration.
            seconds += min((packet.duration or 0) * tick, 1.0)
            if max(seconds, len(packets) / _PACKETS_A_SECOND) > max_seconds + 2:
                raise _too_long(max_seconds)
    return packets


def _frames(packets: list[Any], decoder: Any) -> Iterator[Any]:
    """A packet that fails, as AMR's comfort noise does, becomes as much silence as the last one."""
    import av

    decoder.open()  # One that cannot be opened must not be used again.
    last = None
    for packet in [*packets, None]:
        try:
            for last in decoder.decode(packet):
                yield last
        except av.FFmpegError:
            if last is not None and packet is not None:
                silence = av.AudioFrame("s16", last.layout, last.samples)
                silence.planes[0].update(bytes(silence.planes[0].buffer_size))
                silence.sample_rate = last.sample_rate
                yield silence


def _joined(frames: Iterable[Any]) -> Iterator[Any]:
    """Joins frames into blocks. They are so short that the cost of each call would dominate."""
    import av

    for _, alike in groupby(frames, _sample_format):
        queue = av.AudioFifo()
        for frame in alike:
            frame.pts = None  # The queue would refuse a gap between timestamps.
            queue.write(frame)
            if queue.samples >= _BLOCK_SAMPLES:
                yield queue.read()
        if queue.samples:
            yield queue.read()


def _sample_format(frame: Any) -> tuple[int, str, str]:
    """These may change part-way through a file that was made by joining others."""
    return frame.sample_rate, frame.layout.name, frame.format.name


def _within_limits(frames: Iterable[Any], max_seconds: float) -> Iterator[Any]:
    seconds, samples = 0.0, 0
    for frame in frames:
        rate, channels = frame.sample_rate, frame.layout.nb_channels
        if not MIN_RATE <= rate <= MAX_RATE or channels > MAX_CHANNELS:
            raise _undecodable(
                f"The recording has {channels} channels at {rate:,} Hz; the limits are "
                f"{MAX_CHANNELS} channels and {MIN_RATE:,} to {MAX_RATE:,} Hz."
            )
        seconds += frame.samples / rate
        samples += frame.samples * channels
        if seconds > max_seconds + 1e-6:
            raise _too_long(max_seconds)
        if samples > MAX_SAMPLES:
            raise TooLarge(f"The recording's channels hold over {MAX_SAMPLES:,} samples in all.")
        yield frame


def _resampled(frames: Iterable[Any], sample_rate: int) -> Iterator[Array]:
    for _, alike in groupby(frames, _sample_format):
        for piece in _as_floats(alike, sample_rate):
            channels = piece.layout.nb_channels
            samples = np.frombuffer(piece.planes[0], np.float32, piece.samples * channels)
            weights = np.full(channels, 1 / channels, np.float32)
            yield samples if channels == 1 else samples.reshape(-1, channels) @ weights


def _as_floats(frames: Iterator[Any], sample_rate: int) -> Iterator[Any]:
    """Not `av.AudioResampler`, which in some releases starts a thread for each core every time."""
    import av

    first = next(frames)
    layout = first.layout.name
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_abuffer(sample_rate=first.sample_rate, format=first.format.name, layout=layout),
        graph.add(
            "aformat", sample_fmts="flt", sample_rates=str(sample_rate), channel_layouts=layout
        ),
        graph.add("abuffersink"),
    ).configure()
    for frame in chain([first], frames, [None]):
        graph.push(frame)
        # FFmpeg's ways of saying that it needs more, and that it has finished.
        with contextlib.suppress(BlockingIOError, EOFError):
            while True:
                yield graph.pull()


def _undecodable(message: str) -> InvalidInput:
    return InvalidInput(message, code="invalid_audio")


def _too_long(max_seconds: float) -> TooLarge:
    return TooLarge(f"The recording is longer than the limit of {max_seconds:,g} seconds.")
