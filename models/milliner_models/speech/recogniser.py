"""One piece of a recording -> tokens, by greedy decoding. The work is done without the GIL."""

import math
from typing import NamedTuple

import numpy as np

from milliner_models.arrays import Array
from milliner_models.errors import DamagedModel, require
from milliner_models.sessions import open_session
from milliner_models.speech.settings import SAMPLE_RATE, Settings

# English takes about 4 tokens a second, and scripts that are spelled in bytes up to 30.
_TOKENS_A_SECOND = 32


class Reading(NamedTuple):
    tokens: list[int]
    language: str | None
    mean_log_probability: float
    no_speech_probability: float
    # Whether the model ended the text itself.
    finished: bool


class Recogniser:
    def __init__(self, settings: Settings, encoder: bytes, decoder: bytes, threads: int) -> None:
        settings.check()
        self.settings = settings
        self._encoder = open_session(encoder, threads)
        self._decoder = open_session(decoder, threads)
        self._cross_names = [output.name for output in self._encoder.get_outputs()]
        self._outputs = [output.name for output in self._decoder.get_outputs()]
        self._no_past = {
            past.name: np.empty((1, past.shape[1], 0, past.shape[3]), np.float32)
            for past in self._decoder.get_inputs()
            if past.name.startswith("past_")
        }
        scored = self._decoder.get_outputs()[0].shape[1]
        require(scored == len(settings.vocabulary), "its decoder and its vocabulary differ in size")
        self._bias = np.array([0 if text else -np.inf for text in settings.vocabulary], np.float32)
        self._bias[list(settings.suppressed)] = -np.inf
        self._bias[settings.end] = 0

    def check(self, samples: Array) -> None:
        try:
            logits = self._step(self._encode(samples, 0), [self.settings.start], 0)
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise DamagedModel(f"The model's weights do not fit together: {error}") from error
        require(np.isfinite(logits).all(), "its weights give scores that are not numbers")

    def text(self, tokens: list[int]) -> str:
        return b"".join(self.settings.vocabulary[token] for token in tokens).decode(errors="ignore")

    def read(self, samples: Array, language: str | None, *, hasty: bool) -> Reading:
        """A `hasty` reading listens through a short window, and gives up when it starts to loop."""
        settings = self.settings
        state = self._encode(samples, settings.padding_seconds if hasty else math.inf)
        logits = self._step(state, [settings.start], 0)
        silent = settings.end if settings.no_speech is None else settings.no_speech
        no_speech = math.exp(_log_probability(logits, silent))
        prompt = list(settings.prompt)
        if settings.languages:
            tags = settings.languages
            language = language or max(tags, key=lambda code: logits[tags[code]])
            prompt.insert(0, tags[language])
        if prompt:
            logits = self._step(state, prompt, 1)
        # Moonshine often ends at once after a quiet start, whatever is said later.
        logits[settings.end] = -np.inf

        first = 1 + len(prompt)
        room = min(settings.max_tokens - first, 10 + len(samples) * _TOKENS_A_SECOND // SAMPLE_RATE)
        tokens: list[int] = []
        total = 0.0
        while True:
            logits += self._bias
            token = int(logits.argmax())
            total += _log_probability(logits, token)
            finished = token == settings.end
            if finished or len(tokens) >= room or (hasty and loop_start(tokens) is not None):
                return Reading(tokens, language, total / (len(tokens) + 1), no_speech, finished)
            logits = self._step(state, [token], first + len(tokens))
            tokens.append(token)

    def _encode(self, samples: Array, padding_seconds: float) -> dict[str, Array]:
        """The decoder's inputs before its first step."""
        seconds = min(len(samples) / SAMPLE_RATE + padding_seconds, self.settings.window_seconds)
        audio = np.pad(samples, (0, max(0, int(seconds * SAMPLE_RATE) - len(samples))))
        cross = self._encoder.run(self._cross_names, {"audio": audio[None]})
        return dict(zip(self._cross_names, cross, strict=True)) | self._no_past

    def _step(self, state: dict[str, Array], tokens: list[int], position: int) -> Array:
        """The scores of the next token. `state` takes in the new keys and values."""
        state["tokens"] = np.array([tokens], np.int64)
        state["positions"] = np.arange(position, position + len(tokens), dtype=np.int64)[None]
        logits, *cache = self._decoder.run(self._outputs, state)
        state.update(zip(self._no_past, cache, strict=True))
        scores: Array = logits[0]
        return scores


def loop_start(tokens: list[int]) -> int | None:
    """Where the repeats begin, if the tokens end in a phrase said three times over 12 or more."""
    for period in range(1, len(tokens) // 3 + 1):
        span = max(3 * period, 12)
        if span <= len(tokens) and tokens[-span:-period] == tokens[period - span :]:
            start = len(tokens) - span + period
            while start > period and tokens[start - 1] == tokens[start - 1 - period]:
                start -= 1
            return start
    return None


def _log_probability(logits: Array, token: int) -> float:
    highest = logits.max()
    return float(logits[token] - highest) - math.log(np.exp(logits - highest).sum())
