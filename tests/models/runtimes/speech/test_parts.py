"""The parts that need no model."""

import functools
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliner_models.errors import InvalidInput, NotFound
from milliner_models.importers.speech.vocabulary import token_bytes
from milliner_models.runtimes.speech import Segment, Transcript, pauses
from milliner_models.runtimes.speech.alignment import token_starts
from milliner_models.runtimes.speech.default import default_speech_model
from milliner_models.runtimes.speech.evaluation import edit_distance, read_transcripts, word_errors
from milliner_models.runtimes.speech.greedy_decoding import loop_start
from milliner_models.runtimes.speech.pauses import HOP, Passage, passages
from milliner_models.runtimes.speech.settings import SpeechSettings, Window
from milliner_models.runtimes.speech.subtitles import to_srt, to_vtt
from milliner_models.runtimes.speech.terms import Terms
from milliner_models.runtimes.speech.vocabulary import Vocabulary
from milliner_models.runtimes.speech.window import windowed
from milliner_models.spec.hints import make_hints
from tests.support.recordings import RATE, noise


def syllables(seconds):
    return noise(seconds, 0.1) * np.sin(np.arange(int(seconds * RATE)) * 4 * np.pi / RATE) ** 2


def seconds_of(samples):
    return np.array(Passage(np.float32(samples)).pieces()) * HOP / RATE


def transcript(*segments):
    return Transcript("", "en", 0, tuple(Segment(*segment, (), 0, 0) for segment in segments))


@pytest.mark.parametrize("length", [1, 319, 320, 321, 2000, 5 * RATE])
@pytest.mark.parametrize("level", [0, 0.001, 0.2])
def test_steady_sound_of_any_length_has_no_pieces(length, level):
    assert not len(seconds_of(noise(5, level)[:length]))


def test_pieces_leave_out_long_pauses():
    quiet = np.zeros(3 * RATE)
    samples = np.r_[quiet, syllables(2), quiet, syllables(1), quiet] + noise(12, 0.003, seed=1)
    np.testing.assert_allclose(seconds_of(samples), [[2.75, 5.25], [7.75, 9.25]], atol=0.1)


def test_unbroken_speech_is_cut_at_its_breaths_with_nothing_left_out():
    samples = np.tile(np.r_[syllables(6.5), np.zeros(RATE // 2)], 10) + noise(70, 0.001, seed=1)
    pieces = seconds_of(samples)
    assert pieces[0, 0] == 0 and pieces[-1, 1] > 69.5 and np.diff(pieces).max() <= 16
    assert all(one[1] == other[0] and other[0] % 7 > 6.5 for one, other in pairwise(pieces))


@pytest.mark.parametrize("seed", range(4))
def test_passages_give_the_pieces_of_the_whole_recording(monkeypatch, seed):
    monkeypatch.setattr(pauses, "_PASSAGE", 2000)
    random = np.random.default_rng(seed)
    # Clicks, words and unbroken speech, between breaths and long pauses.
    spoken, quiet = random.choice([0.03, 0.3, 4, 17, 45], 14), random.choice([0.3, 1, 1.2, 30], 14)
    parts = [
        np.r_[syllables(a), np.zeros(int(b * RATE))] for a, b in zip(spoken, quiet, strict=True)
    ]
    samples = np.concatenate(parts, dtype=np.float32)
    samples += noise(len(samples) / RATE + 1, 0.001, seed)[: len(samples)]
    whole, found = Passage(samples), []
    for passage, pieces in passages(np.array_split(samples, 97)):
        assert all(np.array_equal(passage.samples(p), whole.samples(p)) for p in pieces)
        found += pieces
    assert found == whole.pieces() and len(found) > 5 and passage.end == len(samples)


@given(st.integers(1, 20 * RATE))
def test_a_thinned_window_counts_for_the_whole_one(length):
    feed = windowed(np.ones(length, np.float32), Window(1500, 320, 0), thinned=True)
    (positions,) = feed["frame_positions"]
    assert np.exp(feed["frame_bias"]).sum() == pytest.approx(1500)
    assert (np.diff(positions) > 0).all() and positions[-1] < 1500
    assert positions[length // 320] == length // 320
    assert feed["audio"].shape == (1, 320 * len(positions))


@pytest.mark.parametrize(
    ("text", "times", "kept"),
    [
        ("xyabcabc", 2, 5),
        ("xyabcab", 2, None),
        ("xaa", 2, None),
        ("xaaaaaa", 2, 2),
        ("abc" * 7, 8, None),
    ],
)
def test_loops(text, times, kept):
    assert loop_start(list(text.encode()), times) == kept


@pytest.mark.parametrize(
    ("kind", "pieces"),
    [("ByteLevel", ["Ġna", "Ã", "¯ve"]), ("Sequence", ["▁na", "<0xC3>", "<0xAF>", "ve"])],
)
def test_a_character_may_span_tokens(kind, pieces):
    tokenizer = {
        "decoder": {"type": kind},
        "added_tokens": [{"id": 0}],
        "model": {"vocab": {piece: number for number, piece in enumerate(["<s>", *pieces])}},
    }
    assert b"".join(token_bytes(tokenizer, 6)).decode() == " naïve"


def test_subtitles():
    heard = transcript((0.5, 2, "Fish & <chips>"), (3661.25, 3662.9996, "Bye"))
    assert to_srt(heard) == (
        "1\n00:00:00,500 --> 00:00:02,000\nFish & <chips>\n\n"
        "2\n01:01:01,250 --> 01:01:03,000\nBye\n\n"
    )
    assert to_vtt(heard).startswith(
        "WEBVTT\n\n00:00:00.500 --> 00:00:02.000\nFish &amp; &lt;chips&gt;\n\n"
    )
    assert (to_srt(transcript()), to_vtt(transcript())) == ("", "WEBVTT\n\n")


@given(st.lists(st.text("ab語-", min_size=1, max_size=60), min_size=1, max_size=40))
def test_cues_are_short_and_hold_all_the_text(words):
    cues = [
        cue.split("\n") for cue in to_srt(transcript((1, 9, " ".join(words)))).split("\n\n")[:-1]
    ]
    lines = [line for cue in cues for line in cue[2:]]
    assert "".join(lines).replace(" ", "") == "".join(words)
    assert max(map(len, lines)) <= 42 and max(map(len, cues)) <= 4
    assert cues[0][1].startswith("00:00:01,000") and cues[-1][1].endswith("00:00:09,000")


@given(*[st.text("abc", max_size=8)] * 2)
def test_edit_distance_equals_its_definition(said, heard):
    @functools.cache
    def slow(a, b):
        if not a or not b:
            return len(a + b)
        return min(slow(a[1:], b) + 1, slow(a, b[1:]) + 1, slow(a[1:], b[1:]) + (a[0] != b[0]))

    assert edit_distance(list(said), list(heard)) == slow(said, heard)


def test_the_word_error_rate_ignores_case_and_punctuation():
    score = word_errors([("Don't stop, Émile!", "don’t STOP émile"), ("one", "one two")])
    assert str(score) == "Word error rate 25.0% (1 errors in 4 words, 2 clips)"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_transcripts_as_a_spreadsheet_saves_them(tmp_path, encoding):
    for name in ("é.wav", "b.wav"):
        (tmp_path / name).touch()
    text = 'Our clips\t\r\nfile\ttext\r\né.wav\t"Café, please"\t\r\n\t\r\nb.wav\t\r\n'
    (tmp_path / "transcripts.tsv").write_bytes(text.encode(encoding))
    expected = [(tmp_path / "é.wav", "Café, please"), (tmp_path / "b.wav", "")]
    assert read_transcripts(tmp_path) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gone.wav\thello\na.wav\thello", "line 1: there is no file 'gone.wav'"),
        ("a.wav\thello\na\thello", "line 2: there is no file 'a'"),
        ("a.wav,hello", "line 1: there is no tab"),
        ("a.wav\tAnn\thello", "over two columns"),
        ("", "names no recording"),
    ],
)
def test_faults_in_transcripts_are_named(tmp_path, text, cause):
    (tmp_path / "a.wav").touch()
    (tmp_path / "transcripts.tsv").write_text(text)
    with pytest.raises(InvalidInput, match=cause):
        read_transcripts(tmp_path)


def test_the_default_model():
    assert default_speech_model(["a", "speech"]) == "speech"
    assert default_speech_model(["a"]) == "a"
    with pytest.raises(InvalidInput, match="a, b"):
        default_speech_model(["b", "a"])
    with pytest.raises(NotFound, match="milliner import"):
        default_speech_model([])


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.integers(0, 99))
def test_tokens_get_the_frames_that_they_attend_to(lengths, seed):
    attention = np.repeat(np.eye(len(lengths)), lengths, axis=1)
    attention += np.random.default_rng(seed).uniform(0.01, 0.1, attention.shape)
    # A frame at which two tokens meet counts for both.
    np.testing.assert_allclose(token_starts(attention), np.cumsum([0, *lengths[:-1]]), atol=1)


def test_words_keep_their_marks_and_a_script_without_spaces_is_split_by_characters():
    pieces = [b" ", b'"', b"It", b"'s", b" na", b"\xc3", b"\xafve", b",", b"\xe4\xbd", b"\xa0"]
    pieces += ["好。".encode(), b""]
    vocabulary = Vocabulary(SpeechSettings(start=11, end=11, max_tokens=9, vocabulary=pieces))
    tokens = range(11)
    spans = vocabulary.words(tokens)
    assert [vocabulary.text(tokens[a:b]) for a, b in spans] == [" \"It's", " naïve,", "你", "好。"]
    assert [vocabulary.stem_end(tokens, *span) for span in spans] == [3, 7, 10, 11]


def test_terms_come_from_a_list_or_from_a_prompt():
    hints = make_hints(
        "en, de", ["Acme Ltd, O'Neil's", " "], "Names: Zentrix; we use Grafana a lot."
    )
    assert hints.languages == ("en", "de")
    terms = Terms(hints, is_common=lambda word: word.islower() or word == "Names")
    assert terms.texts == ["Acme Ltd", "O'Neil", "Names", "Zentrix", "Grafana"]
    assert [term for term, _ in terms.like(" graph owner")] == ["Grafana"]
    assert "Grafana" not in dict(terms.like(" Grafanas"))
    with pytest.raises(InvalidInput, match="at most 1,000 terms"):
        make_hints(terms=map(str, range(1001)))
