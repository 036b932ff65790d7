"""One version of a model, as a server holds it."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from milliner_models.engines.engine import EngineName
from milliner_models.runtimes.loader import load_runtime
from milliner_models.runtimes.runtime import Runtime
from milliner_models.spec.batch import Batch
from milliner_models.spec.result import declared_fields
from milliner_models.spec.row_blocks import texts_of
from milliner_models.store import Manifest, Store

T = TypeVar("T")

# A model that takes longer than this for one row never runs on the event loop.
_SLOW_SECONDS = 0.01
# As costly as a text of its length can be: short words, nearly each of which is a token.
_DENSE_TEXT = "I, a; to. of it? in 1 é is: on 2 we, do 3 an. me! at 4 be, so (5) if 我 no. my 6 up"


class LoadOptions(NamedTuple):
    """What is the same for every version that a worker loads."""

    threads: int
    max_rows: int
    # Each makes a codec, or the like. Loading calls them, so that no request waits for a compiler.
    codecs: Sequence[Callable[["ModelVersion"], object]] = ()


class ModelVersion:
    """`manifest` is there from the start; `runtime` once `is_loaded`.

    A provisional one uses no kernel, and answers until a faster one can take its place.
    """

    runtime: Runtime[Any]

    def __init__(
        self, store: Store, manifest: Manifest, options: LoadOptions, is_provisional: bool = False
    ) -> None:
        self.manifest, self.name, self.version = manifest, manifest.name, manifest.version
        self.version_text, self.options = str(manifest.version), options
        self.is_loaded, self.is_provisional = False, is_provisional
        # The measured cost of a call with one row, and of each row in a batch.
        self.call_seconds = self.row_seconds = math.inf
        # The most that each character of a row's texts adds to that.
        self.character_seconds = 0.0
        # How many values a row's answer has, and their size.
        fields = declared_fields(manifest.output)
        self.output_values = sum(math.prod(field.shape) for field in fields)
        self.output_bytes = sum(math.prod(field.shape) * field.dtype.itemsize for field in fields)
        self.last_used = time.monotonic()
        self.store, self._loading = store, threading.Lock()
        self._prepared: dict[Callable[[ModelVersion], Any], Any] = {}

    def load(self) -> "ModelVersion":
        with self._loading:
            if not self.is_loaded:
                self._load_parts()
                self._warm_up()
                # Set last, since the event loop reads it without the lock.
                self.is_loaded = True
        return self

    def prepared(self, make: Callable[["ModelVersion"], T]) -> T:
        """What `make` gives for this version, such as a codec. It is made once and then kept."""
        made: T | None = self._prepared.get(make)
        if made is None:
            made = self._prepared[make] = make(self)
        return made

    def _load_parts(self) -> None:
        if self.is_provisional:
            # This checks the file, and puts it in the local copy in case the store then fails.
            self.store.read(self.manifest, "model.json")
            self._load_runtime("onnx")
            self._prepare_codecs()
        else:
            # This starts numba, so the runtime takes its fastest engine at once.
            from milliner_models.jit.parallel import side_by_side

            side_by_side(self._load_runtime, self._prepare_codecs)

    def _load_runtime(self, engine: EngineName | None = None) -> None:
        self.runtime = load_runtime(self.store, self.manifest, self.options.threads, engine)

    def _prepare_codecs(self) -> None:
        """They may use the manifest but not the runtime, which is loading beside them."""
        for make in self.options.codecs:
            self.prepared(make)

    def _warm_up(self) -> None:
        if (sample := self.runtime.sample_batch()) is not None:
            self.call_seconds = self._least_seconds(Batch(sample.values[:1], []))
            if self.call_seconds < _SLOW_SECONDS:
                self.row_seconds = self._least_seconds(sample) / len(sample.values)
                self._time_characters(sample)

    def _time_characters(self, sample: Batch) -> None:
        row = sample.values[:1].copy()
        if (texts := texts_of(row)) is not None:
            # What is added is timed with warm caches, which can hide most of its cost.
            usual = self.row_seconds / sum(map(len, texts.flat))
            texts += _DENSE_TEXT
            added = self._least_seconds(Batch(row, [])) - self.call_seconds
            self.character_seconds = max(added / (len(_DENSE_TEXT) * texts.size), usual)

    def _least_seconds(self, batch: Batch) -> float:
        times: list[float] = []
        # The first run may have had to load or compile something.
        while len(times) < 2 or (len(times) < 4 and min(times) < _SLOW_SECONDS):
            start = time.perf_counter()
            self.runtime.infer(batch)
            times.append(time.perf_counter() - start)
        return min(times)
