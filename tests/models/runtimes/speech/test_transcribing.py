from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.runtimes.speech import pauses
from milliner_models.runtimes.speech.spelling import words
from tests.support.recordings import RATE, amr, encode, noise, remux, spoken
from tests.support.speech import clip, errors

SHORT = "ast-conf-extended"
SPANISH = "Buenos días. Mi nombre es María y vivo en una casa muy grande con mi familia."
# Clips that both models read almost without fault.
CLEAR = [
    "ast-auth-incorrect",
    "ast-conf-onlyone",
    "ast-conf-waitforleader",
    "ast-privacy-prompt",
    "ast-privacy-unident",
    "ast-conf-kicked",
    "ast-dir-nomatch",
    "ls-1688-142285-0002",
    "ast-vm-msgsaved",
    SHORT,
]

TIME = np.arange(3 * RATE) / RATE
ROOM = noise(3, 0.003)
NOT_SPEECH = {
    "zeros": 0 * TIME,
    "faint noise": noise(3, 0.001),
    "loud noise": noise(3, 0.2),
    "hum": 0.1 * np.sin(2 * np.pi * 50 * TIME) + ROOM,
    "beeps": 0.3 * np.sin(2 * np.pi * 1000 * TIME) * (TIME % 1 < 0.3) + ROOM,
    "clicks": noise(3, 0.3, seed=1) * np.exp(-200 * (TIME % 0.7)) + ROOM,
    "gusts": noise(3, 0.05) * (1.05 + np.sin(5 * TIME)),
    "one sample": np.ones(1),
}


@pytest.mark.parametrize("kind", ["flac", "mp3", "m4a", "caf", "ogg", "webm", "amr"])
def test_recordings_as_phones_make_them(model, kind):
    samples, said = clip(SHORT)
    heard = model.transcribe(remux(amr(samples), "3gp") if kind == "amr" else encode(samples, kind))
    assert (words(heard.text), heard.language) == (words(said), "en")
    assert heard.duration == pytest.approx(len(samples) / RATE, abs=0.05)


@pytest.mark.parametrize("sound", NOT_SPEECH)
def test_silence_and_noise_give_no_text(model, sound):
    heard = model.transcribe(encode(NOT_SPEECH[sound]))
    assert (heard.text, heard.segments) == ("", ())


@pytest.mark.parametrize("sound", ["zeros", "faint noise", "clicks", "gusts"])
def test_speech_after_silence_or_noise_is_heard(model, sound):
    samples, said = clip(SHORT)
    heard = model.transcribe(encode(np.r_[NOT_SPEECH[sound], samples, ROOM]))
    assert words(heard.text) == words(said)
    assert heard.segments[-1].end == pytest.approx(3 + len(samples) / RATE, abs=0.6)


def test_a_noise_between_two_sentences_loses_neither(model):
    (first, one), (second, other) = clip("ast-conf-kicked"), clip(SHORT)
    heard = model.transcribe(encode(np.r_[first, NOT_SPEECH["clicks"], second]))
    assert errors(f"{one} {other}", heard.text) <= 1


def test_a_faint_recording_with_an_offset(model):
    samples, said = clip(SHORT)
    assert words(model.transcribe(encode(samples * 0.01 + 0.05)).text) == words(said)


def test_a_sentence_that_is_said_three_times_is_no_loop(model):
    samples, said = clip(SHORT)
    assert words(model.transcribe(encode(np.tile(samples, 3))).text) == 3 * words(said)


def test_a_long_m4a_with_its_index_at_the_end_loses_and_doubles_no_words(model):
    parts, texts = zip(*map(clip, CLEAR), strict=True)
    samples, said = np.concatenate(parts), " ".join(texts)
    # Not AAC, whose losses change a few words, and other words in each release of FFmpeg.
    m4a = encode(samples, "m4a-lossless")
    assert len(samples) > 30 * RATE and m4a.rindex(b"moov") > m4a.index(b"mdat")
    heard = model.transcribe(m4a)
    assert errors(said, heard.text) <= 3
    # Resampling can turn "in correct" into "incorrect".
    assert errors(model.transcribe(encode(samples)).text, heard.text) <= 2
    assert len(heard.segments) > 1
    assert all(a.start < a.end <= b.start for a, b in pairwise(heard.segments))


def test_a_path_is_a_clip_and_a_damaged_one_is_numbered(whisper, tmp_path):
    (path := tmp_path / "quiet.wav").write_bytes(encode(np.zeros(RATE)))
    assert whisper.transcribe(str(path)).duration == 1
    with pytest.raises(InvalidInput, match="damaged") as refusal:
        whisper.predict([path, b"no recording"])
    assert refusal.value.row == 1


def test_threads_share_a_model(model):
    clips = [encode(clip(stem)[0]) for stem in CLEAR[-3:]]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(model.transcribe, clips)) == list(map(model.transcribe, clips))


def test_the_language_is_detected_or_given(whisper):
    spanish = spoken(SPANISH, "es", 140)
    heard = whisper.transcribe(spanish)
    assert heard.language == "es" and "días" in words(heard.text)
    assert whisper.transcribe(spanish, "es-MX") == heard
    assert whisper.transcribe(spanish, "Italian").language == "it"


@pytest.mark.parametrize("pause", [0.4, 64])
def test_each_stretch_is_read_in_its_own_language(whisper, monkeypatch, pause):
    monkeypatch.setattr(pauses, "_PASSAGE", 2000)
    spanish = decode_audio(spoken(SPANISH, "es", 140), RATE)
    content = encode(np.r_[clip(SHORT)[0], np.zeros(int(pause * RATE)), spanish])
    heard = whisper.transcribe(content)
    assert (heard.language, heard.languages, heard.segments[0].language) == (
        "es",
        ["es", "en"],
        "en",
    )
    assert words(heard.segments[0].text) == words(clip(SHORT)[1]) and "familia" in words(heard.text)
    assert "other_language" in whisper.transcribe(content, "en").warnings


def test_a_language_that_the_model_lacks_is_refused(model):
    with pytest.raises(InvalidInput, match=r"'xx'. It knows: .*en"):
        model.transcribe(encode(ROOM), "xx")
