"""What the models invent, how well terms help them, and their times for words. Nothing is timed."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import milliner
from benchmarks.harness import DATA, print_table
from benchmarks.speech.peer import WHISPER
from milliner_models.inputs.media.wav_writing import encode_wav
from milliner_models.runtimes.speech.evaluation import word_errors
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.runtimes.speech.spelling import words
from milliner_models.spec.arrays import Array

MODELS = ("moonshine", "whisper")
# Whisper's tokens are numbered by how common they are. A word that is none of these is rare.
_COMMON_TOKENS = 14_000

Spoken = list[tuple[Array, str]]


def invention(store: Path, spoken: Spoken) -> None:
    sounds, random = sorted((DATA / "sounds").glob("*/*")), np.random.default_rng(7)
    cuts = []
    for sound, _ in (spoken * 300)[:300]:
        length = int(random.uniform(0.5, 1.5) * SAMPLE_RATE)
        start = random.integers(max(len(sound) - length, 1)) * (len(cuts) % 2)
        cuts.append(sound[start : start + length])
    rows = []
    for name in MODELS:
        model = milliner.load(name, store=store)
        worded = sum(bool(model.transcribe(path).text) for path in sounds)
        loops = sum(_loops(_text(model, cut)) for cut in cuts)
        rates = (
            word_errors((said, _text(model, sound)) for sound, said in _in_noise(spoken, decibels))
            for decibels in (np.inf, 20, 10, 5)
        )
        rates_shown = (f"{100 * rate.word_error_rate:.1f}" for rate in rates)
        rows.append([name, f"{worded} of {len(sounds)}", f"{loops} of {len(cuts)}", *rates_shown])
    header = ["model", "sounds with words", "cuts that loop", "errors %", "20 dB", "10 dB", "5 dB"]
    print_table(header, rows)


def terms(store: Path, spoken: Spoken) -> None:
    tokenizer = json.loads(Path(hf_hub_download(WHISPER, "tokenizer.json")).read_bytes())
    common = {piece[1:] for piece, n in tokenizer["model"]["vocab"].items() if n < _COMMON_TOKENS}
    rare = [{w for w in words(said) if len(w) > 3 and w not in common} for _, said in spoken]
    every, rows = set().union(*rare), []
    for name in MODELS:
        model, counts = milliner.load(name, store=store), np.zeros(5, int)
        for (sound, said), own in zip(spoken, rare, strict=True):
            texts = [_text(model, sound, sorted(given)) for given in ((), own, every - own)]
            missed = (len(own - {*words(text)}) for text in texts[:2])
            plain, helped, misled = (word_errors([(said, text)]).errors for text in texts)
            counts += [*missed, plain, helped, max(misled - plain, 0)]
        rows.append([name, sum(map(len, rare)), *counts])
    header = ["model", "rare words", "missed", "missed when listed", "errors", "errors when listed"]
    print_table([*header, "added by the other clips' words"], rows)


def times(store: Path, spoken: Spoken, reference: list[list[Any]]) -> None:
    rows = []
    for name in MODELS:
        model, gaps = milliner.load(name, store=store), []
        for (sound, _), theirs in zip(spoken, reference, strict=True):
            ours = model.transcribe(encode_wav(sound, SAMPLE_RATE), "en").words
            for place, (_, start, end) in matched([word.word for word in ours], theirs):
                gaps.append([ours[place].start - start, ours[place].end - end])
        spread = 1000 * np.percentile(np.abs(gaps), [50, 90], axis=0).T.ravel()
        rows.append([name, len(gaps), *(f"{gap:.0f}" for gap in spread)])
    print_table(["model", "words", "start: median ms", "p90", "end: median ms", "p90"], rows)


def matched(ours: list[str], theirs: list[Any]) -> Iterator[tuple[int, Any]]:
    """The place of each of our words that the peer also heard, with its word, start and end."""
    spelled = (["".join(words(text)) for text in side] for side in (ours, [w[0] for w in theirs]))
    for first, other, count in SequenceMatcher(
        None, *spelled, autojunk=False
    ).get_matching_blocks():
        yield from zip(range(first, first + count), theirs[other:], strict=False)


def pink_noise(shape: tuple[int, ...], seed: int) -> Array:
    white = np.fft.rfft(np.random.default_rng(seed).normal(size=shape))
    # Flat below 20 Hz.
    pink = np.fft.irfft(white / np.sqrt(np.arange(white.shape[-1]) + shape[-1] / 800), shape[-1])
    return np.asarray(pink / pink.std())


def _in_noise(spoken: Spoken, decibels: float) -> Spoken:
    return [
        (sound + pink_noise(sound.shape, seed) * sound.std() * 10 ** (-decibels / 20), said)
        for seed, (sound, said) in enumerate(spoken)
    ]


def _text(model: Any, sound: Array, terms: list[str] | None = None) -> str:
    return str(model.transcribe(encode_wav(sound, SAMPLE_RATE), "en", terms=terms).text)


def _loops(text: str) -> bool:
    """A phrase twice running, or a word three times: none of the clips says so in 1.5 seconds."""
    said = words(text)
    return any(
        said[first : first + max(period, 2)]
        == said[first + period : first + period + max(period, 2)]
        for period in range(1, len(said))
        for first in range(len(said) - period - max(period, 2) + 1)
    )
