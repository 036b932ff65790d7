"""The bytes of a recording -> mono samples. The format is known by the bytes, never by a name."""

import contextlib
import io
import math
import re
import wave
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import Any

import numpy as np

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs.media.channels import Downmix
from milliner_models.spec.arrays import Array
from milliner_models.system.memory import reserved
from milliner_models.system.slices import checkpoint

MAX_BYTES = 1 << 30
MAX_SECONDS = 3600.0
MIN_RATE, MAX_RATE = 1000, 384_000
MAX_CHANNELS = 32
# Samples of all channels at the recording's own rate: an hour of 5.1 sound at 48 kHz fits.
MAX_SAMPLES = 1 << 30
FORMATS = "wav, flac, mp3, m4a, AAC, caf, AIFF, 3gp, AMR, WMA, Ogg or WebM"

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
_MOST_FRAME_SAMPLES = 1 << 24
# A FLAC frame of ten bytes can hold seconds of silence. Other bytes look like its header by chance.
_FLAC_HEADER = re.compile(rb"\xff[\xf8\xf9][\x10-\xfe][\x00-\xae]")
_MOST_FLAC_HEADERS = 48
_BLOCK_SAMPLES = 1 << 15
# A recording is one slice of work for each stretch this long.
_SLICE_SECONDS = 16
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

    A file cut short gives what it holds.
    """
    if len(content) > MAX_BYTES:
        raise TooLarge(f"The recording is over the limit of {MAX_BYTES:,} bytes.")
    content = _without_tags(content)
    levels = _plain_levels(content, sample_rate, int(min(max_seconds * sample_rate, MAX_SAMPLES)))
    if levels is None:
        yield from _decoded(content, sample_rate, max_seconds)
        return
    step = _SLICE_SECONDS * sample_rate
    for start in range(0, len(levels), step):
        _checkpoint(len(levels) / sample_rate)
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
            return levels
    return None


def _from_levels(levels: Array) -> Array:
    return np.asarray(levels * np.float32(2**-15))


def _decoded(content: bytes, sample_rate: int, max_seconds: float) -> Iterator[Array]:
    import av

    is_empty = True
    try:
        with _opened(content) as container:
            stream = _sound_track(container)
            frames = _frames(_measured_packets(content, stream, max_seconds), stream.codec_context)
            for block in _resampled(_within_limits(_joined(frames), max_seconds), sample_rate):
                samples, is_empty = block.clip(-1, 1), False
                samples[np.isnan(samples)] = 0
                yield samples
    except (av.FFmpegError, OSError) as error:
        problem = "is damaged or in another format" if content else "is empty"
        raise _undecodable(f"The recording {problem}. Send {FORMATS}.") from error
    if is_empty:
        raise _undecodable("The recording holds no sound: it ends after its header, or is damaged.")


def _opened(content: bytes) -> Any:
    import av

    options: dict[str, Any] = {"container_options": _ONLY_RECORDINGS}
    try:
        return av.open(io.BytesIO(content), "r", **options)
    except UnicodeDecodeError:
        # Only PyAV 18 refuses a tag that is not UTF-8, and only it has this argument.
        options["metadata_errors"] = "ignore"
        return av.open(io.BytesIO(content), "r", **options)


def _sound_track(container: Any) -> Any:
    stream = next((s for s in container.streams.audio if s.codec_context), None)
    if stream is None:
        raise _undecodable("The file has no sound track that can be decoded.")
    return stream


def _measured_packets(content: bytes, stream: Any, max_seconds: float) -> Iterable[Any]:
    """Reading packets is far quicker than decoding them, so a recording's length is known first."""
    packets = _packets(stream)
    first = list(islice(packets, _KEPT_PACKETS))
    if len(first) < _KEPT_PACKETS:
        _measure(first, stream, max_seconds)
        return first
    with _opened(content) as container:
        _measure(_packets(_sound_track(container)), stream, max_seconds)
    return chain(first, packets)


def _packets(stream: Any) -> Iterator[Any]:
    import av

    with contextlib.suppress(av.FFmpegError):  # a recorder that was killed leaves a ragged end
        for count, packet in enumerate(stream.container.demux(stream), 1):
            if count % _KEPT_PACKETS == 0:
                checkpoint(count // (_PACKETS_A_SECOND * _SLICE_SECONDS))
            if packet.size:
                yield packet


def _measure(packets: Iterable[Any], stream: Any, max_seconds: float) -> None:
    seconds, tick = 0.0, float(stream.time_base or 0)
    # A pause in the recording can stretch one packet's stated duration.
    longest = math.inf if stream.container.format.name in _UNTIMED else 1.0
    codec = stream.codec_context.codec
    is_flac = codec.name == "flac"
    most_bytes = _MOST_LOSSLESS_BYTES if codec.lossless else _MOST_LOSSY_BYTES
    most_bytes = _MOST_PCM_BYTES if codec.name.startswith("pcm_") else most_bytes
    for count, packet in enumerate(packets, 1):
        if packet.size > most_bytes or (is_flac and _has_many_frames(packet)):
            raise _undecodable("The recording is damaged: one packet holds far too much sound.")
        seconds += min((packet.duration or 0) * tick, longest)
        if max(seconds, count / _PACKETS_A_SECOND) > max_seconds + 2:
            raise too_long(max_seconds)
        if count % _KEPT_PACKETS == 0:
            _checkpoint(seconds)
    _checkpoint(seconds)


def _has_many_frames(flac_packet: Any) -> bool:
    return len(_FLAC_HEADER.findall(flac_packet)) > _MOST_FLAC_HEADERS


def _checkpoint(seconds: float) -> None:
    checkpoint(math.ceil(seconds / _SLICE_SECONDS))


def _frames(packets: Iterable[Any], decoder: Any) -> Iterator[Any]:
    """A packet that fails, as AMR's comfort noise does, becomes as much silence as the last one."""
    import av

    decoder.options = {"max_samples": str(_MOST_FRAME_SAMPLES)}
    decoder.open()  # One that cannot be opened must not be used again.
    last = None
    for packet in chain(packets, [None]):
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
            while queue.samples >= _BLOCK_SAMPLES:
                yield queue.read(_BLOCK_SAMPLES)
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
            raise too_long(max_seconds)
        if samples > MAX_SAMPLES:
            raise TooLarge(f"The recording's channels hold over {MAX_SAMPLES:,} samples in all.")
        _checkpoint(seconds)
        yield frame


def _resampled(frames: Iterable[Any], sample_rate: int) -> Iterator[Array]:
    for _, alike in groupby(frames, _sample_format):
        mix = None
        for piece in _as_floats(alike, sample_rate):
            channels = piece.layout.nb_channels
            samples = np.frombuffer(piece.planes[0], np.float32, piece.samples * channels)
            mix = mix or Downmix(channels)
            yield samples if channels == 1 else mix(samples.reshape(-1, channels))


def _as_floats(frames: Iterator[Any], sample_rate: int) -> Iterator[Any]:
    """Not `av.AudioResampler`, which in some releases starts a thread for each core every time."""
    import av.filter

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


def too_long(max_seconds: float) -> TooLarge:
    return TooLarge(f"The recording is longer than the limit of {max_seconds:,g} seconds.")
