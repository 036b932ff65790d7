"""One piece of a recording -> tokens, by greedy decoding. The work is done without the GIL."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.errors import DamagedModel, require
from milliner_models.runtimes.speech.greedy_decoding import GreedyDecoder, log_sum_exp, loop_start
from milliner_models.runtimes.speech.settings import SAMPLE_RATE, SpeechSettings
from milliner_models.runtimes.speech.window import windowed
from milliner_models.spec.arrays import Array
from milliner_models.system.slices import checkpoint

# English takes about 4 tokens a second, and scripts that are spelled in bytes up to 30.
_TOKENS_A_SECOND = 32
# People do say a phrase two or three times.
_SURELY_A_LOOP = 8


class Hypothesis(NamedTuple):
    tokens: list[int]
    language: str | None
    # What the piece sounds like, whichever language it was read in.
    likeliest_language: str | None
    mean_log_probability: float
    no_speech_probability: float
    # Whether the model ended the text itself.
    finished: bool
    # The sample at which, by the model's account, the text stops.
    stop: int


class Recogniser:
    def __init__(
        self, settings: SpeechSettings, encoder: bytes, decoder: bytes, threads: int
    ) -> None:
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

    def check(self) -> None:
        try:
            state = self._encode(np.zeros(SAMPLE_RATE, np.float32), quick=True)
            logits = self._step(state, [self.settings.start], 0)
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise DamagedModel(f"The model's weights do not fit together: {error}") from error
        require(np.isfinite(logits).all(), "its weights give scores that are not numbers")

    def text(self, tokens: list[int]) -> str:
        spelled = b"".join(self.settings.vocabulary[token] for token in tokens)
        return " ".join(spelled.decode(errors="ignore").split())

    def no_speech_probability(self, samples: Array) -> float:
        state = self._encode(samples, quick=True)
        return self._no_speech(self._step(state, [self.settings.start], 0))

    def recognise(self, samples: Array, language: str | None, *, quick: bool) -> Hypothesis:
        """With `quick`, the window is thinned, and decoding ends at the first repeated phrase."""
        settings, times = self.settings, 2 if quick else _SURELY_A_LOOP
        state = self._encode(samples, quick)
        logits = self._step(state, [settings.start], 0)
        no_speech = self._no_speech(logits)
        prompt = list(settings.prompt)
        tags = settings.languages
        likeliest = max(tags, key=lambda code: logits[tags[code]], default=language)
        language = language or likeliest
        if language in tags:
            prompt.insert(0, tags[language])
        if prompt:
            logits = self._step(state, prompt, 1)

        frame = settings.window.frame_samples if settings.window else 1
        greedy, first = GreedyDecoder(settings, self._bias, len(samples) // frame), 1 + len(prompt)
        last = min(settings.max_tokens, first + 10 + len(samples) * _TOKENS_A_SECOND // SAMPLE_RATE)
        for position in itertools.count(first):
            token = greedy.choose(logits)
            loop = loop_start(greedy.text, times)
            if token == settings.end or loop or position >= last:
                break
            logits = self._step(state, [token], position)
        return Hypothesis(
            tokens=greedy.text[:loop],
            language=language,
            likeliest_language=likeliest,
            mean_log_probability=greedy.mean_log_probability,
            no_speech_probability=no_speech,
            finished=token == settings.end,
            stop=len(samples) if greedy.stop is None else greedy.stop * frame,
        )

    def _no_speech(self, first_logits: Array) -> float:
        token = self.settings.no_speech
        score = first_logits[self.settings.end if token is None else token]
        return math.exp(score - log_sum_exp(first_logits))

    def _encode(self, samples: Array, quick: bool) -> dict[str, Array]:
        """The decoder's inputs before its first step."""
        checkpoint()
        window = self.settings.window
        feed = {"audio": samples[None]} if window is None else windowed(samples, window, quick)
        state = dict(
            zip(self._cross_names, self._encoder.run(self._cross_names, feed), strict=True)
        )
        if window is not None:
            state["frame_bias"] = feed["frame_bias"]
        return state | self._no_past

    def _step(self, state: dict[str, Array], tokens: list[int], position: int) -> Array:
        """The scores of the next token. `state` takes in the new keys and values."""
        checkpoint()
        state["tokens"] = np.array([tokens], np.int64)
        state["positions"] = np.arange(position, position + len(tokens), dtype=np.int64)[None]
        logits, *cache = self._decoder.run(self._outputs, state)
        state.update(zip(self._no_past, cache, strict=True))
        scores: Array = logits[0]
        return scores
