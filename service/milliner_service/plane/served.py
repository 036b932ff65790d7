"""One version of a model, as a server holds it."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from milliner_models.arrays import Array
from milliner_models.imported import ImportedModel
from milliner_models.model import Model, load_model
from milliner_models.schema import ImageInput, TableInput
from milliner_models.store import Manifest, Store
from milliner_service.decoding.csv_body import CsvReader
from milliner_service.decoding.instances import InstanceReader
from milliner_service.decoding.scanner import Scanner
from milliner_service.inference.table import TensorReader

_TIMED_ROWS = 64


def _load_described(store: Store, manifest: Manifest, threads: int) -> Model:
    model = load_model(store, manifest, threads=threads)
    dtype = np.uint8 if isinstance(model.input, ImageInput) else np.float32
    model.run(np.zeros((1, *model.input.shape), dtype))
    return model


def _load_speech(store: Store, manifest: Manifest, threads: int) -> object:
    from milliner_models.speech import load_speech

    return load_speech(store, manifest, threads)


# For each runtime, what reads, verifies and warms up a version.
_LOADERS: dict[str, Callable[[Store, Manifest, int], Any]] = {
    "described": _load_described,
    "speech": _load_speech,
    "onnx": ImportedModel,
}


class Readers(NamedTuple):
    """For each form of body that a table model takes."""

    json: InstanceReader
    csv: CsvReader
    tensors: TensorReader


class Served:
    """`manifest` is there from the start; `model` once `load` has returned."""

    def __init__(self, store: Store, manifest: Manifest, threads: int, max_rows: int) -> None:
        self.manifest, self.name, self.version = manifest, manifest.name, manifest.version
        self.version_text, self.max_rows = str(manifest.version), max_rows
        self.model: Any = None
        # Set for a table model, once it is loaded.
        self.readers: Readers | None = None
        self.call_seconds = self.row_seconds = math.inf
        self.last_asked = time.monotonic()
        self._store, self._threads, self._loading = store, threads, threading.Lock()

    def load(self) -> "Served":
        with self._loading:
            if self.model is None:
                model = _LOADERS[self.manifest.runtime](self._store, self.manifest, self._threads)
                readers = None
                if isinstance(self.manifest.input, TableInput):
                    readers = _readers(Scanner(self.manifest.input, self.max_rows))
                    rows = np.random.default_rng(0).random((_TIMED_ROWS, *model.input.shape), "f")
                    self.call_seconds = _least_seconds(model, rows[:1])
                    self.row_seconds = _least_seconds(model, rows) / _TIMED_ROWS
                # The event loop takes readers as the sign that it may run the model.
                self.model, self.readers = model, readers
        return self


def _readers(scanner: Scanner) -> Readers:
    return Readers(InstanceReader(scanner), CsvReader(scanner), TensorReader(scanner))


def _least_seconds(model: Model, rows: Array) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        model.run(rows)
        times.append(time.perf_counter() - start)
    return min(times)
