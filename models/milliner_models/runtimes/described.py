"""A model that has a model.json, run by either engine."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from msgspec import structs

from milliner_models.columns.cells import is_array
from milliner_models.engines.engine import (
    Engine,
    EngineName,
    faster_engine,
    native_engine,
    onnx_engine,
)
from milliner_models.errors import InvalidInput, require
from milliner_models.explanations.background import BACKGROUND_FILE, no_background
from milliner_models.inputs.forms import (
    as_examples,
    file_content,
    is_columns,
    is_file,
    is_frame,
    is_table_file,
    warn_of_file_name,
)
from milliner_models.inputs.rows import RowDecoder
from milliner_models.runtimes.handover import Handover
from milliner_models.runtimes.runtime import Runtime
from milliner_models.runtimes.sound import Sounds, hear
from milliner_models.runtimes.voice import are_recordings, check_takes_recordings, spoken_rows
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.description import Description
from milliner_models.spec.predictions import EXPLANATIONS, Predictions
from milliner_models.spec.row_blocks import with_texts
from milliner_models.spec.schema import (
    AudioInput,
    ImageInput,
    Input,
    Label,
    Output,
    TableInput,
    tag_of,
)
from milliner_models.spec.windows import check_has_windows
from milliner_models.steps.registry import read_description
from milliner_models.store import Manifest, Store
from milliner_models.system.startup import has_started_numba

if TYPE_CHECKING:
    from milliner_models.explanations.explainer import Explainer
    from milliner_models.inputs.encoder import Encoder
    from milliner_models.runtimes.speech import SpeechModel

_SAMPLE_ROWS, _SAMPLE_FILES = 64, 2
_SAMPLE_TEXT = "Where is my order 00"
# A model of pictures whose model.json is larger than this may hold a backbone.
_BACKBONE_BYTES = 8 << 20


class DescribedModel(Runtime[Batch | Sounds]):
    """`run` is the engine, which takes a `Batch`'s values. Only what it needs stays in memory."""

    input: Input
    output: Output

    def __init__(
        self,
        name: str,
        version: int | None,
        schema: tuple[Input, Output],
        run: Engine,
        threads: int,
        store: Store | None = None,
        manifest: Manifest | None = None,
    ) -> None:
        """`store` has the background of its explanations, and a speech model for recordings."""
        super().__init__(name, version, *schema)
        self.run, self._threads, self._store = run, threads, store
        self._manifest = manifest

    def infer(self, examples: Batch | Sounds) -> Outputs:
        if isinstance(examples, Sounds):
            return hear(
                examples, self.run, cast(AudioInput, self.input), self.output, self._threads
            )
        return self.run(examples.values)

    def predict(self, rows: Any, language: str | None = None, windows: bool = False) -> Predictions:
        """`rows` is dicts, lists, an array, a frame or a dict of columns; or files or bytes.

        To a model whose only column is a text, a `str` is that text and never a path. It also
        takes recordings, in this `language` or a detected one, and then gives their `transcripts`.
        With `windows`, a model of sound also gives its answer for each window of each recording.
        """
        if windows:
            check_has_windows(self.name, self.input)
        if isinstance(self.input, AudioInput):
            return self._predictions(Sounds(self._contents(as_examples(rows)), windows))
        rows, are_spoken = self._as_rows(rows)
        if are_spoken:
            return self.predict_recordings(rows, language)
        return self._predictions(self._batch(rows))

    def predict_recordings(self, files: list[Any], language: str | None = None) -> Predictions:
        check_takes_recordings(self.name, cast(TableInput, self.input))
        heard = self._speech.predict(files, language)
        answer = self._predictions(spoken_rows(self._rows, heard.predictions, heard.warnings))
        return structs.replace(answer, transcripts=heard.predictions)

    def explain(self, rows: Any, /, of: Label | None = None) -> Predictions:
        if not isinstance(self.input, TableInput):
            raise no_background(self.name, self.input)
        rows, are_spoken = self._as_rows(rows)
        if are_spoken:
            return self.with_explanations(self.predict_recordings(rows), of)
        return self._explained(self._batch(rows), of)

    def with_explanations(self, heard: Predictions, of: Label | None = None) -> Predictions:
        """For the answer to recordings."""
        answer = self._explained(spoken_rows(self._rows, heard.transcripts or []), of)
        return structs.replace(heard, explanations=answer.explanations)

    def explanations(
        self, examples: Batch | Sounds, outputs: Outputs, of: Label | None = None
    ) -> Array:
        explainer = self._explainer
        return explainer.explain(cast(Batch, examples).values, outputs, of, self._threads)

    def _explained(self, batch: Batch, of: Label | None = None) -> Predictions:
        outputs = self.infer(batch)
        outputs[EXPLANATIONS] = self.explanations(batch, outputs, of)
        return self._predictions(batch, outputs)

    def _as_rows(self, rows: Any) -> tuple[Any, bool]:
        """With whether they are recordings for a model of text."""
        if isinstance(self.input, TableInput) and self.input.text_places and not is_columns(rows):
            rows = as_examples(rows)
            return rows, isinstance(rows, list) and are_recordings(rows, self.input)
        return rows, False

    def sample_batch(self) -> Batch:
        rows = _SAMPLE_ROWS if isinstance(self.input, TableInput) else _SAMPLE_FILES
        values = np.random.default_rng(0).random((rows, *self.input.shape), np.float32)
        if isinstance(self.input, TableInput):
            values, places = values.astype(self.input.dtype), self.input.text_places
            values[:, places] = len(_SAMPLE_TEXT)
            # They differ, since an engine may work once for texts that are equal.
            texts = [[f"{_SAMPLE_TEXT[:-2]}{row:02}"] * len(places) for row in range(rows)]
            return Batch(with_texts(values, np.array(texts, object) if places else None), [])
        is_image = isinstance(self.input, ImageInput)
        return Batch((256 * values).astype(np.uint8) if is_image else values, [])

    def _batch(self, rows: Any) -> Batch:
        if type(rows) is np.ndarray and rows.ndim > 1 and isinstance(self.input, TableInput):
            return self._encoder.encode_frame(rows)
        examples = as_examples(rows)
        if not isinstance(self.input, TableInput):
            from milliner_models.inputs.media.batches import media_batch

            return media_batch(self._contents(examples), self.input, self._threads)
        if is_columns(rows):
            return self._encoder.encode_frame(rows)
        if len(self.input.columns) == 1 and is_array(examples) and examples.ndim == 1:
            return self._rows.decode(examples.tolist())
        if not isinstance(examples, list):
            return self._encoder.encode_frame(examples)
        if len(examples) == 1 and is_table_file(examples[0], self.input):
            return self._encoder.encode_frame(examples[0])
        if self.input.is_one_text:
            warn_of_file_name(examples)
        return self._rows.decode([row.tolist() if is_array(row) else row for row in examples])

    def _contents(self, files: Any) -> list[bytes]:
        if is_frame(files) or not all(map(is_file, files)):
            raise InvalidInput(f"{self.name} takes files: give paths, open files or bytes.")
        return list(map(file_content, files))

    @cached_property
    def _explainer(self) -> "Explainer":
        store, manifest = self._store, self._manifest
        if store is None or manifest is None or BACKGROUND_FILE not in manifest.files:
            raise no_background(self.name, self.input)
        from milliner_models.explanations.explainer import Explainer

        return Explainer(load_description(store, manifest), store.read(manifest, BACKGROUND_FILE))

    @cached_property
    def _speech(self) -> "SpeechModel":
        from milliner_models.runtimes.speech import load_speech
        from milliner_models.runtimes.speech.default import speech_models, voice_model

        if self._store is None:
            message = "A recording needs a speech model, and a model outside a store has none."
            raise InvalidInput(message, code="no_speech_model")
        manifest = self._store.manifest(voice_model(speech_models(self._store)))
        return load_speech(self._store, manifest, self._threads)

    @cached_property
    def _rows(self) -> RowDecoder:
        return RowDecoder(cast(TableInput, self.input))

    @cached_property
    def _encoder(self) -> "Encoder":
        from milliner_models.inputs.encoder import Encoder

        return Encoder(cast(TableInput, self.input))


def model_of(
    description: Description,
    engine: EngineName | None = None,
    threads: int = 1,
    name: str = "model",
) -> DescribedModel:
    """A model that is in no store, and so has no version."""
    schema = description.input, description.output
    if (engine or faster_engine(description)) == "native":
        return DescribedModel(name, None, schema, native_engine(description, threads), threads)
    # The onnx package is large, and a server, which has the stored file, never needs it.
    from milliner_models.engines.onnx.export import to_onnx

    return DescribedModel(
        name, None, schema, onnx_engine(to_onnx(description), *schema, threads), threads
    )


def read_model(path: Path, engine: EngineName | None, threads: int) -> DescribedModel:
    """The model in an exported model.json, named after the file."""
    return model_of(read_description(path.read_bytes()), engine, threads, path.stem)


def load_model(
    store: Store, manifest: Manifest, engine: EngineName | None = None, threads: int = 1
) -> DescribedModel:
    schema, load = _schema_of(manifest), partial(_load_engine, store, manifest)
    if engine is None and manifest.starts_on_onnx and not has_started_numba():
        # On one thread it has none of its own, and so survives a fork as the native engine does.
        size = manifest.files["model.onnx"].size
        run: Engine = Handover(load("onnx", 1), size, partial(load, None, threads))
    else:
        run = load(engine, threads)
    return DescribedModel(manifest.name, manifest.version, schema, run, threads, store, manifest)


def _load_engine(
    store: Store, manifest: Manifest, engine: EngineName | None, threads: int
) -> Engine:
    # 0.2.0 ran a model with a backbone as ONNX, but only the native engine shares one.
    may_share = (
        isinstance(manifest.input, ImageInput)
        and manifest.files["model.json"].size > _BACKBONE_BYTES
    )
    hint = None if may_share else manifest.engine
    if (engine or hint) != "onnx":
        description = load_description(store, manifest)
        if (engine or faster_engine(description)) == "native":
            return native_engine(description, threads)
    return onnx_engine(store.read(manifest, "model.onnx"), *_schema_of(manifest), threads)


def load_description(store: Store, manifest: Manifest) -> Description:
    schema = _schema_of(manifest)
    description = read_description(store.read(manifest, "model.json"))
    same = (description.input, description.output) == schema
    require(same, "its manifest and its model.json describe different schemas")
    return description


def _schema_of(manifest: Manifest) -> tuple[Input, Output]:
    source, output = manifest.input, manifest.output
    if not (isinstance(source, Input) and isinstance(output, Output)):
        raise InvalidInput(
            f"{manifest.name} is an imported {manifest.runtime} model that takes "
            f"{tag_of(source)} input; this needs one with a model.json."
        )
    return source, output
