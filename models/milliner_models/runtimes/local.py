"""Predictions in this process, from the same inputs and in the same form as through a server."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from milliner_models.engines.engine import EngineName
from milliner_models.errors import InvalidInput
from milliner_models.inputs.forms import (
    as_examples,
    file_content,
    is_array,
    is_columns,
    is_file,
    is_frame,
)
from milliner_models.inputs.rows import RowDecoder
from milliner_models.runtimes.described import Model, load_model, model_of, plain_predictions
from milliner_models.spec.batch import Batch
from milliner_models.spec.predictions import Predictions
from milliner_models.spec.schema import Classification, Multilabel, TableInput
from milliner_models.steps.registry import read_description
from milliner_models.store import Manifest, Store
from milliner_models.system.cores import usable_cores
from milliner_models.system.garbage_collection import collector_paused

if TYPE_CHECKING:
    from milliner_models.inputs.encoder import Encoder


class LocalModel:
    """What `milliner.load` returns. `input` and `output` are its schema."""

    def __init__(self, model: Model, name: str, version: int | None) -> None:
        self.name, self.version = name, version
        self.input, self.output, self._run = model.input, model.output, model.run
        self._threads = usable_cores()

    @staticmethod
    def from_store(
        store: Store, manifest: Manifest, engine: EngineName | None = None
    ) -> "LocalModel":
        model = load_model(store, manifest, engine, usable_cores())
        return LocalModel(model, manifest.name, manifest.version)

    @staticmethod
    def from_file(path: Path, engine: EngineName | None = None) -> "LocalModel":
        description = read_description(path.read_bytes())
        return LocalModel(model_of(description, engine, usable_cores()), path.stem, None)

    def predict(self, rows: Any) -> Predictions:
        """`rows` is dicts, lists, an array, a frame or a dict of columns; or files or bytes."""
        batch = self._batch(rows)
        outputs, output = self._run(batch.values), self.output
        with collector_paused():
            predictions = plain_predictions(outputs, output)
            chances = None if outputs.probabilities is None else outputs.probabilities.tolist()
        return Predictions(
            model=self.name,
            version=self.version,
            predictions=predictions,
            classes=[*output.classes] if isinstance(output, Classification | Multilabel) else None,
            probabilities=chances,
            warnings=batch.warnings,
        )

    def _batch(self, rows: Any) -> Batch:
        examples = as_examples(rows)
        if not isinstance(self.input, TableInput):
            from milliner_models.inputs.media.batches import media_batch

            if is_frame(examples) or not all(map(is_file, examples)):
                raise InvalidInput(f"{self.name} takes files: give paths, open files or bytes.")
            return media_batch(list(map(file_content, examples)), self.input, self._threads)
        if is_columns(rows):
            return self._encoder.encode_frame(rows)
        if not isinstance(examples, list):
            return self._encoder.encode_frame(examples)
        if len(examples) == 1 and is_file(examples[0]):
            return self._encoder.encode_frame(examples[0])
        return self._rows.decode([row.tolist() if is_array(row) else row for row in examples])

    @cached_property
    def _rows(self) -> RowDecoder:
        return RowDecoder(cast(TableInput, self.input))

    @cached_property
    def _encoder(self) -> "Encoder":
        from milliner_models.inputs.encoder import Encoder

        return Encoder(cast(TableInput, self.input))
