"""A version's answered requests, gathered on the event loop and then counted in a thread."""

from collections import Counter
from collections.abc import Iterator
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

# A smaller request is copied, which is quicker than joining many arrays later.
_COPIED_BYTES = 1 << 16
_CELLS_AT_ONCE = 1 << 18


class Binning:
    """How one version's rows are counted. It is made through `ModelVersion.prepared`."""

    def __init__(self, model: ModelVersion) -> None:
        manifest = model.manifest
        try:
            profile = read_profile(model.store, manifest)
        except DamagedModel:  # which `monitor` reports, and is no reason not to serve
            profile = Profile(signals=blank_signals(manifest.input, manifest.output))
        self.signals, self.output = profile.signals, manifest.output
        table = manifest.input if isinstance(manifest.input, TableInput) else None
        self.dtype = np.dtype(table.dtype if table else np.float32)
        self.width = len(table.columns) if table else 0
        self.fields = declared_fields(self.output) if isinstance(self.output, Target) else []
        self.row_bytes = self.width * self.dtype.itemsize + model.output_bytes
        self._histograms = [
            Histogram(signal, self.dtype if signal.kind == "column" else np.float64)
            for signal in self.signals
        ]

    def count(self, values: Array | None, outputs: Outputs) -> Array:
        """The cells of all the signals, end to end."""
        ordered = [*self._sorted_columns(values), *self._sorted_answers(outputs)]
        counts = map(Histogram.count, self._histograms, ordered)
        return np.concatenate([np.zeros(0, np.int64), *counts])

    def _sorted_columns(self, values: Array | None) -> Array:
        columns = np.zeros(0) if values is None else values.T.copy()
        columns.sort()
        return columns

    def _sorted_answers(self, outputs: Outputs) -> Iterator[Array]:
        return (np.sort(each.astype(np.float64)) for each in answer_values(self.output, outputs))


class Tally:
    def __init__(self, model: ModelVersion, is_shadow: bool) -> None:
        self.manifest, self.is_shadow = model.manifest, is_shadow
        self.binning = binning = model.prepared(Binning)
        self.requests = self.rows = self.dropped = self.agreed = self.failed = 0
        self.warnings: Counter[tuple[str, str]] = Counter()
        self._most_copied = _COPIED_BYTES // binning.row_bytes if binning.fields else 0
        self._has_values = bool(binning.width)
        self._values: list[bytes] = []
        self._outputs: list[tuple[str, list[bytes]]] = [(f.name, []) for f in binning.fields]
        self._whole: list[tuple[Array | None, Outputs]] = []

    @property
    def size(self) -> int:
        return self.rows * self.binning.row_bytes

    def add(self, examples: Decoded, outputs: Outputs) -> None:
        # The outputs of an imported file that was given whole tensors have no rows.
        rows = len(outputs[PREDICTION]) if PREDICTION in outputs else 1
        self.requests += 1
        self.rows += rows
        for warning in examples.warnings:
            # An unknown field's name is the caller's own text.
            self.warnings["" if warning.code == UNKNOWN_FIELD else warning.field, warning.code] += 1
        values = values_of(cast(Batch, examples).values) if self._has_values else None
        if rows <= self._most_copied:
            if values is not None:
                self._values.append(values.tobytes())
            for name, pieces in self._outputs:
                pieces.append(outputs[name].tobytes())
        elif self.binning.signals and rows:
            self._whole.append((values, outputs))

    def drop_rows(self) -> None:
        self.dropped, self.rows = self.dropped + self.rows, 0
        self._values, self._outputs, self._whole = [], [], []

    def cells(self) -> Array:
        binning = self.binning
        total = np.zeros(sum(signal.cells for signal in binning.signals), np.int64)
        step = max(_CELLS_AT_ONCE // max(binning.width, 1), 1024)
        for values, outputs in [*self._copied(), *self._whole]:
            answers = Outputs({key: outputs[key] for key in self._names or [PREDICTION]})
            for start in range(0, len(outputs[PREDICTION]), step):
                rows = slice(start, start + step)
                total += binning.count(None if values is None else values[rows], answers.take(rows))
        return total

    @property
    def _names(self) -> list[str]:
        return [field.name for field in self.binning.fields]

    def _copied(self) -> Iterator[tuple[Array | None, Outputs]]:
        if self._outputs:
            binning, outputs = self.binning, Outputs()
            for field, (name, pieces) in zip(binning.fields, self._outputs, strict=True):
                outputs[name] = _joined(pieces, field.dtype, field.shape)
            values = (
                _joined(self._values, binning.dtype, (binning.width,)) if self._values else None
            )
            yield values, outputs


def _joined(pieces: list[bytes], dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> Array:
    return np.frombuffer(b"".join(pieces), dtype).reshape(-1, *shape)
