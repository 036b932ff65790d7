import numpy as np
import pytest

from milliner_models.inputs.media.audio import decode_audio
from milliner_models.runtimes.speech.spelling import words
from milliner_models.runtimes.speech.turns import MOST_SAMPLES, Delta, Listener, TurnEnded
from milliner_models.spec.hints import Hints
from tests.support.needs import shared_case, shared_data
from tests.support.recordings import RATE, noise
from tests.support.speech import SOURCES, clip, errors, loaded, pcm, pieces_of

STEMS = ["ast-conf-onlyone", "ast-conf-waitforleader", "ast-privacy-prompt", "ast-conf-kicked"]


def long_speech():
    parts, texts = zip(*map(clip, STEMS), strict=True)
    return np.concatenate(parts), " ".join(texts)


@pytest.mark.parametrize("name", SOURCES)
def test_unbroken_speech_is_sent_as_it_goes(tmp_path_factory, name):
    (samples, said), taken, arrivals = long_speech(), [], []

    def microphone():
        for piece in pieces_of(pcm(samples)):
            taken.append(piece)
            yield piece

    heard = loaded(tmp_path_factory, name).listen(
        microphone(), RATE, on_text=lambda text: arrivals.append((len(taken) / 10, text))
    )
    assert "".join(text for _, text in arrivals) == heard.text and errors(said, heard.text) <= 2
    assert np.diff([0, *(time for time, _ in arrivals)]).max() < 4


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_sounds_commits_and_clears_keeps_the_turns_whole(moonshine, seed):
    random, listener = np.random.default_rng(seed), Listener(moonshine.reader(Hints(), True), 0.3)
    sources, text, end = [long_speech()[0], noise(14, 0.1), np.zeros(14 * RATE)], "", 0
    for _ in range(25):
        length = random.choice([0, 1, 300, 1600, 9000, 30_000, MOST_SAMPLES], p=[0.15] * 6 + [0.1])
        source = sources[random.choice(3, p=[0.7, 0.15, 0.15])]
        samples = np.float32(source[random.integers(5 * RATE) :][:length])
        if random.random() < 0.1:
            listener.clear(len(samples))
            text = ""
            continue
        events = list(listener.hear(samples, commit := random.random() < 0.25))
        assert listener.wanted > 0 and (not commit or isinstance(events[-1], TurnEnded))
        for event in events:
            if isinstance(event, Delta):
                text += event.text
            elif isinstance(event, TurnEnded):
                assert event.transcript.text == text == text.strip() and event.end >= end
                text, end = "", event.end


def test_barking_and_spanish_give_no_words(moonshine):
    files = [shared_data("sounds") / "dog_bark/2-114280-A.ogg"]
    files.append(shared_case("speech-other-language") / "es.wav")
    for file, code in zip(files, ["no_speech", "other_language"], strict=True):
        heard = moonshine.listen(pieces_of(pcm(decode_audio(file.read_bytes(), RATE))), RATE)
        assert (heard.text, heard.warnings) == ("", (code,))


def test_a_turn_ends_in_a_hiss_that_is_louder_than_the_speakers_own_pauses(moonshine):
    listener, samples = Listener(moonshine.reader(Hints(), True), 0.5), clip(STEMS[3])[0]
    pieces = np.array_split(np.r_[samples, noise(1, 0.003)], 30)
    *_, ended = (event for piece in pieces for event in listener.hear(piece))
    assert ended.end == pytest.approx(len(samples) / RATE + 0.5, abs=0.3)


def test_another_model_begins_another_turn(moonshine, tmp_path_factory):
    listener = Listener(moonshine.reader(Hints(), True), None)
    events = list(listener.hear(clip(STEMS[0])[0]))
    events += listener.configure(loaded(tmp_path_factory, "whisper").reader(Hints(), True), None)
    events += listener.hear(clip(STEMS[3])[0], commit=True)
    turns = [words(event.transcript.text) for event in events if isinstance(event, TurnEnded)]
    assert turns == [words(clip(STEMS[0])[1]), words(clip(STEMS[3])[1])]
