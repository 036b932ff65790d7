"""Words that nobody said, and words that were said and must stay."""

import numpy as np
import pytest

from milliner_models.inputs.media.audio import decode_audio
from milliner_models.runtimes.speech.spelling import words
from tests.support.needs import shared_case, shared_data
from tests.support.recordings import RATE, encode, noise, spoken
from tests.support.speech import clip

KICKED = "ast-conf-kicked"


def sound(name):
    return decode_audio((shared_data("sounds") / name).read_bytes(), RATE)


def test_animals_and_machines_give_no_words(model):
    files = sorted(shared_data("sounds").glob("*/*"))[::11]
    heard = [model.transcribe(file) for file in files]
    assert [(one.text, one.warnings) for one in heard] == [("", ("no_speech",))] * 30


def test_speech_straight_after_barking_is_heard(model):
    samples, said = clip("ast-conf-onlyone")
    heard = model.transcribe(encode(np.r_[sound("dog_bark/2-114280-A.ogg") / 3, samples]))
    assert " ".join(words(said)) in " ".join(words(heard.text))


def test_a_clip_that_is_cut_short_does_not_loop(moonshine):
    assert len(words(moonshine.transcribe(shared_case("speech-repeat-loop") / "cut.wav").text)) <= 3
    digits = sorted(shared_data("spoken-digits").glob("*/*_theo_1.wav"))
    assert max(len(words(moonshine.transcribe(file).text)) for file in digits) <= 2


@pytest.mark.parametrize("text", ["No no no I said no", "It is very very good"])
def test_words_that_are_said_twice_stay(moonshine, text):
    assert words(moonshine.transcribe(spoken(text, "en-us", 160)).text) == words(text)


def test_another_language_gets_a_warning_and_no_english(moonshine):
    spanish = (shared_case("speech-other-language") / "es.wav").read_bytes()
    heard = moonshine.transcribe(spanish)
    assert (heard.text, heard.warnings, heard.confidence) == ("", ("other_language",), None)
    samples, said = clip(KICKED)
    for parts in ([samples, decode_audio(spanish, RATE)], [decode_audio(spanish, RATE), samples]):
        heard = moonshine.transcribe(encode(np.concatenate(parts)))
        assert (words(heard.text), heard.warnings) == (words(said), ("other_language",))


def test_english_in_noise_is_not_taken_for_another_language(moonshine):
    samples, said = clip("ls-1998-15444-0003")
    hiss = noise(len(samples) / RATE + 1, samples.std() / 2)[: len(samples)]
    heard = moonshine.transcribe(encode(samples + hiss))
    assert heard.warnings == ("low_confidence",) and words(heard.text)[-1] == words(said)[-1]


def test_speech_in_opposite_phase_is_heard(moonshine):
    heard = moonshine.transcribe(shared_case("speech-opposite-phase") / "in.flac")
    assert words(heard.text)[-4:] == ["turn", "on", "the", "lights"]


def test_each_word_has_the_time_at_which_it_was_said(model):
    stems = ["ast-vm-goodbye", "ast-auth-thankyou", KICKED]
    parts = [np.r_[np.zeros(RATE // 2), clip(stem)[0]] for stem in stems]
    heard = model.transcribe(encode(np.concatenate(parts)))
    assert " ".join(word.word for word in heard.words) == heard.text
    starts = np.cumsum([0, *map(len, parts)]) / RATE + 0.5
    firsts = [word for word in heard.words if words(word.word)[0] in ("goodbye", "thank")]
    assert [word.start for word in firsts] == pytest.approx(starts[:2], abs=0.2)
    assert heard.words[-1].end == pytest.approx(heard.duration, abs=0.3)


@pytest.mark.parametrize(
    ("stem", "term"), [("ls-1688-142285-0005", "Helstone"), ("ls-3005-163389-0003", "Sherburn")]
)
def test_a_term_replaces_its_mishearing_and_nothing_else(moonshine, stem, term):
    content = encode(clip(stem)[0])
    plain, helped = moonshine.transcribe(content), moonshine.transcribe(content, terms=[term])
    changed = [(a, b) for a, b in zip(plain.words, helped.words, strict=True) if a.word != b.word]
    ((before, after),) = changed
    assert words(after.word) == words(term) and after.start == pytest.approx(before.start, abs=0.1)


def test_terms_that_were_not_said_change_nothing(model):
    content = encode(clip(KICKED)[0])
    terms = ["Kubernetes", "conferences", "unkicked", "Bean", "confluence", "Formosa", "你好", "—"]
    assert model.transcribe(content, terms=terms).text == model.transcribe(content).text
