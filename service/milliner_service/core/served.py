"""One version of a model, as a server holds it."""

import math
import threading
import time
from typing import Any, NamedTuple

import numpy as np

from milliner_models.runtimes.described import Model
from milliner_models.runtimes.loader import load_runtime
from milliner_models.spec.arrays import Array
from milliner_models.spec.result import declared_fields, reply_fields
from milliner_models.spec.schema import ImageInput, TableInput
from milliner_models.store import Manifest, Store
from milliner_service.codecs.fast_json.scanner import Scanner
from milliner_service.codecs.v1 import replies as v1
from milliner_service.codecs.v1.csv_body import CsvReader
from milliner_service.codecs.v1.files import FileReader
from milliner_service.codecs.v1.instances import InstanceReader
from milliner_service.codecs.v2 import replies as v2
from milliner_service.codecs.v2.table import TensorReader

# A model that takes longer than this for one row never runs on the event loop.
_SLOW_SECONDS = 0.01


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
        self.v1 = v1.ReplyWriter(self.name, self.version, reply_fields(manifest.output))
        writer = v2.ImportedReplyWriter if manifest.runtime == "onnx" else v2.ReplyWriter
        self.v2 = writer(self.name, self.version, declared_fields(manifest.output))
        # For a table model, and for one of pictures or sounds.
        self.readers: Readers | None = None
        self.files: FileReader | None = None
        self.call_seconds = self.row_seconds = math.inf
        self.last_asked = time.monotonic()
        self._store, self._threads, self._loading = store, threads, threading.Lock()

    def load(self) -> "Served":
        with self._loading:
            if self.model is None:
                model = load_runtime(self._store, self.manifest, self._threads)
                if isinstance(model, Model):
                    self._prepare(model)
                # Last, since the event loop takes it as the sign that all is ready.
                self.model = model
        return self

    def _prepare(self, model: Model) -> None:
        """Warms the model up, and learns what it costs."""
        source = model.input
        if isinstance(source, TableInput):
            scanner, count = Scanner(source, self.max_rows), 64
            self.readers = Readers(
                InstanceReader(scanner), CsvReader(scanner), TensorReader(scanner)
            )
        else:
            self.files, count = FileReader(source, self._threads), 2
        rows = np.random.default_rng(0).random((count, *source.shape), np.float32)
        rows = (256 * rows).astype(np.uint8) if isinstance(source, ImageInput) else rows
        self.call_seconds = _least_seconds(model, rows[:1])
        if self.call_seconds < _SLOW_SECONDS:
            self.row_seconds = _least_seconds(model, rows) / count


def _least_seconds(model: Model, rows: Array) -> float:
    times: list[float] = []
    # The first run may have had to load or compile something.
    while len(times) < 2 or (len(times) < 4 and min(times) < _SLOW_SECONDS):
        start = time.perf_counter()
        model.run(rows)
        times.append(time.perf_counter() - start)
    return min(times)
