import contextlib
import io
import struct
import tracemalloc

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs.media import audio
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.inputs.media.signatures import is_recording
from milliner_models.system.slices import scheduled_by
from tests.support.recordings import FORMATS, RATE, amr, encode, remux

TONE = 0.5 * np.sin(np.arange(RATE) * 2 * np.pi * 440 / RATE)
NO_DURATION = {
    "webm": {"live": "1"},
    "m4a": {"movflags": "empty_moov", "frag_duration": "200000"},
}


def pitch(samples):
    return np.abs(np.fft.rfft(samples, RATE)).argmax()


def wav(data, rate=RATE, channels=1, tag=1, bits=16, stated=None):
    block = channels * bits // 8
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, tag, channels, rate, rate * block, block, bits)
    body = b"WAVE" + layout + struct.pack("<4sI", b"data", len(data) if stated is None else stated)
    return struct.pack("<4sI", b"RIFF", len(body) + len(data)) + body + data


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_keeps_its_length_pitch_and_level(kind):
    content = encode(TONE, kind)
    samples = decode_audio(content, RATE)
    assert is_recording(content) and samples.dtype == np.float32
    assert len(samples) == pytest.approx(RATE, rel=0.05)
    assert pitch(samples) == 440
    assert samples.std() == pytest.approx(TONE.std(), rel=0.1)


@pytest.mark.parametrize("container", ["amr", "3gp"])
def test_amr_keeps_its_length_through_pauses(container):
    content = amr(np.r_[TONE, np.zeros(2 * RATE), TONE])
    samples = decode_audio(content if container == "amr" else remux(content, container), RATE)
    assert len(samples) == pytest.approx(4 * RATE, rel=0.01)
    assert pitch(samples[-RATE:]) == pytest.approx(440, abs=2)


@pytest.mark.parametrize("channels", [2, 3, 11])
def test_sound_in_the_last_channel_alone_is_kept(channels):
    frames = np.zeros((RATE, channels), "<i2")
    frames[:, -1] = TONE * 32767
    samples = decode_audio(wav(frames.tobytes(), channels=channels), RATE)
    np.testing.assert_allclose(samples, TONE / channels, atol=1e-4)


@pytest.mark.parametrize("gains", [(1, -1), (-0.8, 1), (1, -1, 1, -1)])
def test_channels_in_opposite_phase_do_not_cancel(gains):
    sound = np.r_[np.zeros(3 * RATE), np.tile(TONE, 5)]
    frames = np.int16(np.outer(sound, gains) * 32767)
    samples = decode_audio(wav(frames.tobytes(), channels=len(gains)), RATE)
    expected = sound * np.abs(gains).mean() * np.sign(samples @ sound)
    np.testing.assert_allclose(samples, expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "aac", "m4a", "ogg"])
def test_tags_in_front_are_passed_over(kind):
    with_cover = b"ID3\3\0\0" + bytes([1, 0, 0, 0]) + bytes(1 << 21)
    with_footer = b"ID3\4\0\x10" + bytes([0, 0, 1, 2]) + bytes(130) + b"3DI" + bytes(7)
    ape = b"APETAGEX" + struct.pack("<II", 2000, 40) + bytes(16 + 40)
    content = encode(TONE, kind)
    for tags in (with_cover, with_footer + with_cover, ape):
        assert is_recording(tags + content)
        assert np.array_equal(decode_audio(tags + content, RATE), decode_audio(content, RATE))


@pytest.mark.parametrize("stated", [0, 0xFFFFFFFF])
def test_a_wav_whose_recorder_never_wrote_its_size(stated):
    assert len(decode_audio(wav(bytes(2 * RATE), stated=stated), RATE)) == RATE


def test_a_plain_wav_gives_what_the_decoder_would():
    content = wav(np.int16(TONE * 32767).tobytes()) + b"LIST\4\0\0\0INFO"
    plain = audio.plain_wav(content, RATE, RATE)
    assert plain.dtype == np.float32 and np.array_equal(plain, *audio._decoded(content, RATE, 1))
    assert len(decode_audio(content[:1045], RATE)) == 500


@pytest.mark.parametrize("kind", ["wav-24-bit", "flac", "m4a", "caf"])
def test_a_tag_need_not_be_utf8(kind):
    content = encode(TONE, kind, title="Caf?")
    expected = decode_audio(content, RATE)
    latin1 = content.replace(b"Caf?", "Café".encode("latin-1"))
    assert latin1 != content
    np.testing.assert_array_equal(decode_audio(latin1, RATE), expected)


def test_joined_files_may_change_their_rate():
    bare = {"id3v2_version": "0", "write_xing": "0"}
    parts = [encode(TONE, ("mp3", "libmp3lame", rate, "mono"), bare) for rate in (44_100, 22_050)]
    samples = decode_audio(b"".join(parts), RATE)
    assert len(samples) == pytest.approx(2 * RATE, rel=0.1)
    assert pitch(samples[-RATE:]) == 440


def test_float_samples_come_out_finite_and_in_range():
    values = np.array([np.nan, np.inf, -7, 0.25], "<f4")
    assert decode_audio(wav(values.tobytes(), tag=3, bits=32), RATE).tolist() == [0, 1, -1, 0.25]


@pytest.mark.parametrize("kind", NO_DURATION)
def test_without_a_stated_duration_length_and_limit_come_from_the_samples(kind):
    content = encode(np.tile(TONE, 3), kind, NO_DURATION[kind])
    assert len(decode_audio(content, RATE, 3.1)) == pytest.approx(3 * RATE, rel=0.02)
    with pytest.raises(TooLarge, match=r"limit of 2\.9 seconds"):
        decode_audio(content, RATE, 2.9)


def test_a_long_recording_tells_its_length_first_and_is_never_held_whole():
    content, told = encode(np.zeros(400 * RATE), ("flac", "flac", RATE, "mono")), []
    tracemalloc.start()
    with scheduled_by(told.append):
        blocks = audio.stream_audio(content, RATE)
        first = next(blocks)
        assert max(told) in (25, 26)
        assert len(first) + sum(map(len, blocks)) == 400 * RATE
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 << 20 and len(told) > 100


@pytest.mark.parametrize("kind", ["flac", "m4a", "wav"])
def test_a_packet_that_joins_thousands_of_frames_is_refused_undecoded(monkeypatch, kind):
    silence, file = encode(np.zeros(RATE), kind), io.BytesIO()
    with av.open(io.BytesIO(silence)) as source, av.open(file, "w", "matroska") as target:
        packet = av.Packet(bytes(next(source.demux())) * 20_000)
        packet.stream, packet.pts = target.add_stream_from_template(source.streams.audio[0]), 0
        target.mux(packet)
    monkeypatch.setattr(audio, "_frames", lambda *_: pytest.fail("decoded"))
    with pytest.raises(InvalidInput, match="one packet"):
        decode_audio(file.getvalue(), RATE)


def test_a_long_recording_is_refused_before_it_is_decoded(monkeypatch):
    monkeypatch.setattr(audio, "_frames", lambda *_: pytest.fail("decoded"))
    with pytest.raises(TooLarge, match="limit of 3,600 seconds"):
        decode_audio(wav(bytes(3700 * 1000), rate=1000, bits=8), RATE)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_SAMPLES"])
def test_limits_on_size(monkeypatch, limit):
    monkeypatch.setattr(audio, limit, 1000)
    with pytest.raises(TooLarge, match="1,000"):
        decode_audio(encode(TONE), RATE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"name,size\n" * 50, "another format"),
        (encode(TONE, ("voc", "pcm_s16le", RATE, "mono")), "another format"),
        (wav(b""), "holds no sound"),
        (wav(bytes(100), rate=1), "1 Hz"),
        (encode(TONE, "m4a")[:3000], "damaged"),
    ],
    ids=["empty", "text", "voc", "header", "rate", "m4a without its index"],
)
def test_what_cannot_be_decoded_is_named(content, cause):
    with pytest.raises(InvalidInput, match=cause):
        decode_audio(content, RATE)


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_does_not_open_the_file_that_it_names(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(encode(TONE))
    with pytest.raises(InvalidInput, match="another format"):
        decode_audio(playlist.encode(), RATE)


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "m4a", "caf", "ogg", "webm"])
def test_damage_gives_samples_or_a_clear_error(kind):
    whole = encode(TONE[:4000], kind)

    @given(st.dictionaries(st.integers(0, 400), st.integers(0, 255)), st.integers(0, len(whole)))
    def check(changes, lost):
        content = bytearray(whole)
        for place, value in changes.items():
            content[place] = value
        with contextlib.suppress(InvalidInput):
            assert np.abs(decode_audio(bytes(content[: len(whole) - lost]), RATE, 10)).max() <= 1

    check()
