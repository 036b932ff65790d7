"""A version's answered requests, gathered on the event loop and then counted in a thread."""

from collections import Counter
from typing import cast

import numpy as np

from milliner_models.errors import DamagedModel
from milliner_models.journal.histograms import Histogram
from milliner_models.journal.profile import Profile, answer_values, blank_signals, read_profile
from milliner_models.runtimes.runtime import Decoded
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.predictions import UNKNOWN_FIELD
from milliner_models.spec.result import PREDICTION, declared_fields
from milliner_models.spec.row_blocks import values_of
from milliner_models.spec.schema import TableInput, Target
from milliner_service.core.model_version import ModelVersion
from milliner_service.recording.columns import ColumnCounter

# A smaller request is copied, which is quicker than joining many arrays later.
_COPIED_BYTES = 1 << 16
# With this many rows its columns are counted at once, while they are still in the cache.
_COUNTED_FROM = 128


class Binning:
    """How one version's rows are counted. It is made through `ModelVersion.prepared`."""

    def __init__(self, model: ModelVersion) -> None:
        manifest = model.manifest
        try:
            profile = read_profile(model.store, manifest)
        except DamagedModel:  # which `monitor` reports, and is no reason not to serve
            profile = Profile(signals=blank_signals(manifest.input, manifest.output))
        self.profile, self.signals, self.output = profile, profile.signals, manifest.output
        table = manifest.input if isinstance(manifest.input, TableInput) else None
        self.dtype = np.dtype(table.dtype if table else np.float32)
        self.width = len(table.columns) if table else 0
        self.fields = declared_fields(self.output) if isinstance(self.output, Target) else []
        self.row_bytes = self.width * self.dtype.itemsize + model.output_bytes
        self.columns: ColumnCounter | None = None
        if table:
            self.columns = _counter_type(model)(self.signals[: self.width], self.dtype)
        self.answers = [Histogram(signal) for signal in self.signals[self.width :]]


class Tally:
    def __init__(self, model: ModelVersion, is_shadow: bool) -> None:
        self.manifest, self.is_shadow = model.manifest, is_shadow
        self.binning = binning = model.prepared(Binning)
        self.requests = self.rows = self.dropped = self.agreed = self.failed = 0
        self.warnings: Counter[tuple[str, str]] = Counter()
        self._most_copied = _COPIED_BYTES // binning.row_bytes if binning.fields else 0
        self._sums = binning.columns.zeros() if binning.columns else np.zeros(0)
        self._copied_values: list[bytes] = []
        self._copied_outputs: list[tuple[str, list[bytes]]] = [(f.name, []) for f in binning.fields]
        self._values: list[Array] = []
        self._outputs: list[Outputs] = []

    @property
    def size(self) -> int:
        return self.rows * self.binning.row_bytes

    def add(self, examples: Decoded, outputs: Outputs, requests: int = 1) -> None:
        # The outputs of an imported file that was given whole tensors have no rows.
        rows = len(outputs[PREDICTION]) if PREDICTION in outputs else 1
        self.requests += requests
        self.rows += rows
        for warning in examples.warnings:
            # An unknown field's name is the caller's own text.
            self.warnings["" if warning.code == UNKNOWN_FIELD else warning.field, warning.code] += 1
        is_small = rows <= self._most_copied
        if columns := self.binning.columns:
            values = values_of(cast(Batch, examples).values)
            if not is_small:
                self._values.append(values)
            elif rows < _COUNTED_FROM:
                self._copied_values.append(values.tobytes())
            else:
                columns.add(values, self._sums)
        if is_small:
            for name, pieces in self._copied_outputs:
                pieces.append(outputs[name].tobytes())
        elif self.binning.answers and rows:
            self._outputs.append(outputs)

    def drop_rows(self) -> None:
        self.dropped, self.rows, self._sums = self.dropped + self.rows, 0, 0 * self._sums
        self._copied_values, self._copied_outputs, self._values, self._outputs = [], [], [], []

    def cells(self) -> Array:
        """Of all the signals, end to end."""
        return np.concatenate([np.zeros(0, np.int64), *self._column_cells(), *self._answer_cells()])

    def _column_cells(self) -> list[Array]:
        binning, sums = self.binning, self._sums.copy()
        if not binning.columns:
            return []
        copied = _joined(self._copied_values, binning.dtype, (binning.width,))
        for values in (copied, *self._values):
            binning.columns.add(values, sums)
        return binning.columns.cells(sums, self.rows)

    def _answer_cells(self) -> list[Array]:
        binning, copied = self.binning, Outputs()
        for field, (name, pieces) in zip(binning.fields, self._copied_outputs, strict=False):
            copied[name] = _joined(pieces, field.dtype, field.shape)
        totals = [np.zeros(signal.cells, np.int64) for signal in binning.signals[binning.width :]]
        for outputs in filter(None, [copied, *self._outputs]):
            answers = answer_values(binning.output, outputs)
            for total, histogram, values in zip(totals, binning.answers, answers, strict=True):
                total += histogram.count(np.sort(values.astype(np.float64)))
        return totals


def _counter_type(model: ModelVersion) -> type[ColumnCounter]:
    if model.is_provisional:
        return ColumnCounter
    from milliner_service.recording.column_kernel import KernelCounter

    return KernelCounter


def _joined(pieces: list[bytes], dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> Array:
    return np.frombuffer(b"".join(pieces), dtype).reshape(-1, *shape)
