"""A speech model's encoder and decoder on onnxruntime. The work is done without the GIL."""

from typing import NamedTuple

import numpy as np

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.errors import DamagedModel, require
from milliner_models.runtimes.speech.settings import SAMPLE_RATE, SpeechSettings
from milliner_models.runtimes.speech.window import windowed
from milliner_models.spec.arrays import Array
from milliner_models.system.slices import checkpoint

# For more multiplications, OpenBLAS wakes its threads, which then spin on onnxruntime's cores.
_SMALL_PRODUCT = 1 << 18


class State(NamedTuple):
    """The decoder after some tokens. It never changes, so several texts can go on from one."""

    feed: dict[str, Array]
    position: int = 0
    # The scores of the next token.
    logits: Array = np.empty(0)
    # For each aligning layer, the cross-attention queries of the newest tokens: [1, new, width].
    queries: tuple[Array, ...] = ()


class Network:
    def __init__(
        self, settings: SpeechSettings, encoder: bytes, decoder: bytes, threads: int
    ) -> None:
        settings.check()
        self.settings = settings
        self._encoder = open_session(encoder, threads)
        self._decoder = open_session(decoder, threads)
        self._cross_names = [output.name for output in self._encoder.get_outputs()]
        self._no_past = {
            past.name: np.empty((1, past.shape[1], 0, past.shape[3]), np.float32)
            for past in self._decoder.get_inputs()
            if past.name.startswith("past_")
        }
        scored = self._decoder.get_outputs()[0].shape[1]
        require(scored == len(settings.vocabulary), "its decoder and its vocabulary differ in size")
        # The early layers attend to the sound before a token, and only loosely.
        layers = len(self._cross_names) // 2
        self._aligning = range(layers)[max(layers // 2 - 1, 0) :]
        self._outputs = [
            "logits",
            *(name.replace("past_", "present_") for name in self._no_past),
            *(f"query_{layer}" for layer in self._aligning),
        ]

    def check(self) -> None:
        try:
            state = self.step(self.encode(np.zeros(SAMPLE_RATE, np.float32)), [self.settings.start])
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise DamagedModel(f"The model's weights do not fit together: {error}") from error
        require(np.isfinite(state.logits).all(), "its weights give scores that are not numbers")

    def encode(self, samples: Array, thinned: bool = True) -> State:
        checkpoint()
        window = self.settings.window
        feed = {"audio": samples[None]} if window is None else windowed(samples, window, thinned)
        cross = self._encoder.run(self._cross_names, feed)
        state = dict(zip(self._cross_names, cross, strict=True))
        if window is not None:
            state["frame_bias"] = feed["frame_bias"]
        return State(state | self._no_past)

    def step(self, state: State, tokens: list[int]) -> State:
        checkpoint()
        feed, position = state.feed.copy(), state.position + len(tokens)
        feed["tokens"] = np.array([tokens], np.int64)
        feed["positions"] = np.arange(state.position, position, dtype=np.int64)[None]
        logits, *others = self._decoder.run(self._outputs, feed)
        feed.update(zip(self._no_past, others, strict=False))
        return State(feed, position, logits[0], tuple(others[len(self._no_past) :]))

    def frames(self, state: State, samples: int) -> int:
        """How many of the encoder's frames are a sound of this length, and not padding."""
        window = self.settings.window
        if window is None:
            return int(state.feed["cross_key_0"].shape[2])
        return max(samples // window.frame_samples, 1)

    def values(self, state: State) -> Array:
        """What the decoder's last layer reads of each frame: [heads, frames, head size]."""
        values: Array = state.feed[f"cross_value_{self._aligning[-1]}"][0]
        return values

    def attention(self, state: State, queries: list[Array]) -> Array:
        """[heads, tokens, frames], from the [tokens, width] of each aligning layer."""
        weights = []
        for layer, query in zip(self._aligning, queries, strict=True):
            keys = state.feed[f"cross_key_{layer}"][0]
            heads, frames, size = keys.shape
            rows = (query * size**-0.5).reshape(-1, heads, size).swapaxes(0, 1)
            step = max(_SMALL_PRODUCT // (frames * size), 2)
            parts = [rows[:, n : n + step] @ keys.mT for n in range(0, len(query), step)]
            scores = np.concatenate(parts, axis=1)
            scores += state.feed.get("frame_bias", 0)
            # The floor keeps out the numbers that are too small for the CPU to be quick with.
            scores = np.exp(np.maximum(scores - scores.max(axis=2, keepdims=True), -30))
            weights.append(scores / scores.sum(axis=2, keepdims=True))
        return np.concatenate(weights)

    def narrowed(self, state: State, first: int, last: int, frames: int) -> State:
        """A Whisper encoding with only the frames from `first` up to `last`, and the padding."""
        bias = state.feed["frame_bias"].copy()
        bias[:first] = bias[last:frames] = -1e4
        return State(state.feed | {"frame_bias": bias})
