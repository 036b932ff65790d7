"""Cheap predictions, answered on the event loop itself.

Those that arrive in one iteration of the loop go through the model together. The iteration ends
when the sockets have nothing more to read, so no request waits for a batch to fill.
"""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.row_blocks import with_texts
from milliner_service.core.model_version import ModelVersion

T = TypeVar("T")

# The most model time on the loop for one request, and for one version in one iteration.
_REQUEST_SECONDS, _BATCH_SECONDS = 0.001, 0.008
# To write one value of a reply, which is done on the loop too.
_WRITING_SECONDS = 3e-8


class _MicroBatch(Generic[T]):
    def __init__(self) -> None:
        self.seconds = 0.0
        self.parts: list[Batch] = []
        self.tasks: list[T] = []


class MicroBatcher(Generic[T]):
    def __init__(
        self, done: Callable[[ModelVersion, list[T], Batch, Outputs | Exception], None]
    ) -> None:
        self._done, self._loop = done, asyncio.get_running_loop()
        self._open: dict[ModelVersion, _MicroBatch[T]] = {}

    def add(self, model: ModelVersion, rows: Batch, task: T) -> bool:
        """Whether these rows were cheap enough. If so, `done` gets the task among its batch's."""
        seconds = len(rows.values) * (model.row_seconds + model.output_values * _WRITING_SECONDS)
        if model.character_seconds:
            seconds += model.character_seconds * sum(map(len, rows.values["texts"].flat))
        if model.call_seconds + seconds > _REQUEST_SECONDS:
            return False
        if (batch := self._open.get(model)) is None:
            if not self._open:
                self._loop.call_soon(self._flush)
            batch = self._open[model] = _MicroBatch()
        elif batch.seconds > _BATCH_SECONDS:
            return False
        batch.seconds += seconds
        batch.parts.append(rows)
        batch.tasks.append(task)
        return True

    def _flush(self) -> None:
        batches, self._open = self._open, {}
        for model, batch in batches.items():
            rows = batch.parts[0] if len(batch.parts) == 1 else _joined(batch.parts)
            outputs: Outputs | Exception
            try:
                outputs = model.runtime.infer(rows)
            except Exception as error:
                outputs = error
            self._done(model, batch.tasks, rows, outputs)


def _joined(parts: list[Batch]) -> Batch:
    rows = [part.values for part in parts]
    if not rows[0].dtype.names:
        return Batch(np.concatenate(rows), [])
    # NumPy would compare the structure of every part, which takes longer than scoring its text.
    values, texts = (np.concatenate([part[name] for part in rows]) for name in ("values", "texts"))
    return Batch(with_texts(values, texts), [])
