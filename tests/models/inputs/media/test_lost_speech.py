"""Files from which a trusting decoder gives silence, or only the beginning."""

import contextlib
import io
import struct

import av
import numpy as np
import pytest
from av.stream import Disposition

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs.media import audio, audio_packets, audio_parts
from milliner_models.inputs.media.audio import decode_audio
from tests.models.inputs.media.test_audio import TONE, wav
from tests.support.recordings import RATE, encode, noise

SOUND = np.round(noise(3, 0.1) * 32768) / 32768
OTHER = np.round(noise(2, 0.1, seed=1) * 32768) / 32768
FRAGMENTS = {"movflags": "empty_moov", "frag_duration": "200000"}


def heard(content, max_seconds=60):
    return decode_audio(bytes(content), RATE, max_seconds)


def with_tracks(*tracks):
    """Each is its samples, and perhaps `start` in seconds, `language` and `disposition`."""
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as container:
        streams = [container.add_stream("pcm_s16le", RATE, layout="mono") for _ in tracks]
        for stream, (_, notes) in zip(streams, tracks, strict=True):
            stream.metadata["language"] = notes.get("language", "eng")
            stream.disposition = notes.get("disposition", Disposition.default)
        for stream, (samples, notes) in zip(streams, tracks, strict=True):
            for first in range(0, len(samples), RATE):
                levels = np.int16(samples[None, first : first + RATE] * 32768)
                frame = av.AudioFrame.from_ndarray(levels, "s16", "mono")
                frame.sample_rate, frame.pts = RATE, first + notes.get("start", 0) * RATE
                container.mux(stream.encode(frame))
    return file.getvalue()


@pytest.mark.parametrize("first", [np.zeros(3 * RATE), OTHER, OTHER[:100], OTHER[:0], -SOUND])
def test_tracks_are_mixed_like_channels(first):
    samples = heard(with_tracks((first, {}), (SOUND, {})))
    first = np.pad(first, (0, len(SOUND) - len(first))) if len(first) else SOUND
    expected = first if np.array_equal(first, -SOUND) else (first + SOUND) / 2
    np.testing.assert_allclose(samples, expected, atol=1e-7)


def test_a_track_that_starts_late_keeps_its_place_and_the_limit():
    content = with_tracks((SOUND, {}), (OTHER, {"start": 4}))
    np.testing.assert_array_equal(heard(content, 6), np.r_[SOUND, np.zeros(RATE), OTHER] / 2)
    with pytest.raises(TooLarge):
        heard(content, 5.9)


@pytest.mark.parametrize("notes", [{"language": "spa"}, {"disposition": Disposition.comment}])
def test_another_language_or_a_commentary_is_left_out(notes):
    np.testing.assert_array_equal(heard(with_tracks((SOUND, {}), (OTHER, notes))), SOUND)


def test_tracks_share_the_limits(monkeypatch):
    with pytest.raises(InvalidInput, match="9 sound tracks"):
        heard(with_tracks(*[(SOUND[:100], {})] * 9))
    monkeypatch.setattr(audio, "MAX_SAMPLES", 4 * RATE)
    with pytest.raises(TooLarge, match="samples in all"):
        heard(with_tracks((SOUND, {}), (OTHER, {})))


@pytest.mark.parametrize("stated", [0, 8, 4000])
@pytest.mark.parametrize(
    ("kind", "options", "name", "offset", "field"),
    [
        ("wav", None, b"data", 4, "<I"),
        ("wav", {"rf64": "always"}, b"ds64", 16, "<Q"),
        ("aiff", None, b"SSND", 4, ">I"),
        ("caf", None, b"data", 4, ">Q"),
        ("au", None, b".snd", 8, ">I"),
    ],
)
def test_a_header_that_states_too_little(kind, options, name, offset, field, stated):
    clean = encode(SOUND, kind, options)
    content = bytearray(clean)
    struct.pack_into(field, content, clean.index(name) + offset, stated)
    np.testing.assert_array_equal(heard(content), heard(clean))


@pytest.mark.parametrize(
    "tail",
    [
        bytes(20_000),
        b"TAG" + b"x" * 125,
        b"ID3\3\0" + b"x" * 20_000,
        b"iXML" + struct.pack("<I", 20_000) + b"x" * 20_000,
        b"id3 " + struct.pack("<I", 90_000) + b"x" * 20_000,
        wav(b"")[:20],
    ],
    ids=["padding", "ID3v1", "ID3v2", "chunk", "cut chunk", "cut header"],
)
def test_what_else_follows_the_samples_is_not_heard(tail):
    np.testing.assert_array_equal(heard(encode(SOUND) + tail), SOUND)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((kind, kind) for kind in ("wav", "aiff", "caf", "m4a", "wma")),
        ("wav", "wav-24-bit"),
        ("m4a", "m4a-lossless"),
        ("flac", ("flac", "flac", RATE, "mono")),
        ("ogg", ("ogg", "libopus", 48_000, "stereo")),
    ],
    ids=str,
)
def test_joined_files_are_heard_in_turn(first, second):
    files = encode(SOUND, first), encode(OTHER, second)
    np.testing.assert_array_equal(heard(b"".join(files)), np.concatenate([*map(heard, files)]))


def test_joined_files_share_the_limits(monkeypatch):
    one, asked = encode(SOUND), []
    monkeypatch.setattr(
        audio_parts, "reserved", lambda size, _: contextlib.nullcontext(asked.append(size))
    )
    with pytest.raises(TooLarge, match=r"5\.9 seconds"):
        heard(one * 2, 5.9)
    assert set(asked) == {len(one)}
    monkeypatch.setattr(audio, "_frames", lambda *_: pytest.fail("decoded"))
    with pytest.raises(TooLarge, match="6 seconds"):
        heard(one * 3, 6)
    with pytest.raises(InvalidInput, match="joins over 4,096"):
        heard(wav(bytes(20)) * 4097)


def test_fragments_may_repeat_the_file_type():
    clean = encode(SOUND, "m4a", {**FRAGMENTS, "movflags": "empty_moov+default_base_moof"})
    place = clean.rindex(b"moof") - 4
    content = clean[:place] + clean[: int.from_bytes(clean[:4])] + clean[place:]
    np.testing.assert_array_equal(heard(content), heard(clean))


def index_first(tmp_path):
    with (
        av.open(io.BytesIO(encode(SOUND, "m4a"))) as source,
        av.open(tmp_path / "a.m4a", "w", options={"movflags": "faststart"}) as target,
    ):
        stream = target.add_stream_from_template(source.streams.audio[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    return (tmp_path / "a.m4a").read_bytes()


@pytest.mark.parametrize("is_fragmented", [True, False])
def test_damage_that_loses_the_rest_is_named_but_a_missing_end_is_not(tmp_path, is_fragmented):
    clean = encode(SOUND, "m4a", FRAGMENTS) if is_fragmented else index_first(tmp_path)
    third = len(clean) // 3
    with pytest.raises(InvalidInput, match="damaged part-way"):
        heard(clean[:third] + clean[third + 11 :])
    for short in (clean[:third], clean[:third].ljust(len(clean), b"\0")):
        np.testing.assert_array_equal(heard(short)[: RATE // 2], heard(clean)[: RATE // 2])


@pytest.mark.parametrize("width", [4, 8])
@pytest.mark.parametrize("scale", [1, 2**15, 2**23, 2**31, 2**-15])
def test_floats_at_another_scale(scale, width):
    data = (SOUND * scale).astype(f"<f{width}").tobytes()
    np.testing.assert_array_equal(heard(wav(data, tag=3, bits=8 * width)), SOUND)


def test_floats_far_over_full_scale_are_turned_down_but_not_for_a_few_samples():
    loud = heard(wav(np.float32(TONE * 100).tobytes(), tag=3, bits=32))
    np.testing.assert_allclose(loud, TONE * 100 / 128, atol=1e-6)
    damaged = np.r_[np.full(50, 1e6), SOUND].astype("<f4")
    np.testing.assert_array_equal(heard(wav(damaged.tobytes(), tag=3, bits=32))[50:], SOUND)


@pytest.mark.parametrize("mask", [-1, 0xFFFFFF])
def test_24_bits_at_the_bottom_of_32(mask):
    content = bytearray(wav((np.int32(SOUND * 2**23) & mask).tobytes(), bits=32))
    content[34] = 24
    np.testing.assert_array_equal(heard(content), SOUND)


def test_hum_in_both_channels_does_not_hide_their_opposite_phase():
    hum = 0.3 * np.sin(np.arange(len(SOUND)) * 2 * np.pi * 50 / RATE)
    frames = np.float32(np.c_[hum + SOUND, hum - SOUND])
    samples = heard(wav(frames.tobytes(), channels=2, tag=3, bits=32))
    np.testing.assert_allclose(samples, SOUND * np.sign(samples @ SOUND), atol=1e-6)


@pytest.mark.parametrize("codec", [b"A_NOT/A/CODEC", b"A_AC3\0\0\0\0\0\0\0\0"])
def test_a_track_that_cannot_be_decoded_is_left_out(codec):
    content = with_tracks((OTHER[:4000], {}), (SOUND, {})).replace(b"A_PCM/INT/LIT", codec, 1)
    np.testing.assert_array_equal(heard(content), SOUND)


def test_reading_goes_on_after_the_demuxer_loses_its_place():
    clean = encode(SOUND, "ogg")
    place = clean.index(b"OggS", len(clean) // 4)
    np.testing.assert_array_equal(
        heard(clean[:place] + bytes(200_000) + clean[place:]), heard(clean)
    )


def test_a_demuxer_that_never_finds_its_place_is_named(monkeypatch):
    monkeypatch.setattr(audio_packets, "_MOST_READ_ERRORS", 2)
    clean = encode(SOUND, "ogg")
    place = clean.index(b"OggS", len(clean) // 4)
    with pytest.raises(InvalidInput, match="damaged part-way"):
        heard(clean[:place] + b"x" * 400_000 + clean[place:])
