"""A sentence encoder that embeds each text once, for every fit and score of one training."""

import math
import time
from collections.abc import Callable
from functools import cached_property

import numpy as np
from msgspec import Struct, structs

from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import StepFunction
from milliner_models.steps.sentence_encoder import SentenceEncoder
from milliner_training.core.learner import Context

# About 170,000 texts of the default encoder. Any more are embedded each time they are needed.
_MOST_CACHED_BYTES = 256 << 20
# For each thread, between looks at the clock.
_TEXTS_AT_ONCE = 32
_TEXTS_TIMED = 16
# An estimate may be this many times too high, from a few long texts or a busy moment.
_DOUBT = 2


class CachingEncoder(SentenceEncoder, frozen=True, dict=True, tag="sentence_encoder"):
    """Stored as any sentence encoder. Texts are `[rows, text columns]` throughout."""

    @classmethod
    def of(cls, encoder: SentenceEncoder) -> "CachingEncoder":
        return cls(*structs.astuple(encoder))

    def compile(self, threads: int) -> StepFunction:
        def run(texts: Array) -> Array:
            vectors = self.embed(texts, Context(threads=threads))
            assert vectors is not None
            return vectors

        return run

    def embed(self, texts: Array, context: Context) -> Array | None:
        """None at the deadline, or once it will plainly be missed. What was done is kept."""
        known, new = self._cache.vectors, self._new(texts)
        uncached: dict[str, Array] = {}
        started, at_once = clock.now(), _TEXTS_AT_ONCE * context.threads
        for done in range(0, len(new), at_once):
            needed = (clock.now() - started) / done * (len(new) - done) if done > at_once else 0
            if context.seconds_left() <= needed / _DOUBT:
                return None
            part = new[done : done + at_once]
            has_room = len(known) * self.width * 4 < _MOST_CACHED_BYTES
            found = zip(part, self._run(part, context.threads), strict=True)
            (known if has_room else uncached).update(found)
            context.progress(done + len(part), len(new))
        vectors = np.empty((texts.size, self.width), np.float32)
        for place, text in enumerate(texts.flat):
            vectors[place] = uncached[text] if text in uncached else known[text]
        return vectors.reshape(len(texts), texts.shape[1] * self.width)

    def has_embedded(self, text: str) -> bool:
        return text in self._cache.vectors

    def seconds_for(self, texts: Array, threads: int) -> float:
        """About how long `embed` would take."""
        new = self._new(texts)
        return len(new) and len(new) * self._seconds_a_text(new) / threads

    def seconds_a_row(self, texts: Array) -> float:
        """On one core and with no cache, as when it is served."""
        return int(texts.shape[1]) * self._seconds_a_text(texts.ravel().tolist())

    def _seconds_a_text(self, texts: list[str]) -> float:
        """From texts of every length. The thread's own time is not stretched by other work."""
        spread = sorted(texts[:: math.ceil(len(texts) / 10_000)], key=len)
        count = min(len(spread), _TEXTS_TIMED)
        sample = [spread[int((place + 0.5) * len(spread) / count)] for place in range(count)]
        self._run(sample[:1], 1)
        started = time.thread_time()
        found = {text: self._run([text], 1)[0] for text in sample}
        seconds = time.thread_time() - started
        self._cache.vectors.update(found)
        return seconds / count

    def _new(self, texts: Array) -> list[str]:
        """Shuffled, so that the first are as long as the rest."""
        new = [text for text in dict.fromkeys(texts.flat) if text not in self._cache.vectors]
        return [new[place] for place in np.random.default_rng(0).permutation(len(new))]

    def _run(self, texts: list[str], threads: int) -> Array:
        run = self._cache.run = self._cache.run or self.open()
        return run(np.array(texts, object)[:, None], threads)

    @cached_property
    def _cache(self) -> "_Cache":
        return _Cache()


class _Cache(Struct):
    run: Callable[[Array, int], Array] | None = None
    vectors: dict[str, Array] = {}
