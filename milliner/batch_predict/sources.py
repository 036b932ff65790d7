"""Where `milliner predict` gets its answers: from a stored model, or from a server."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl

from milliner.batch_predict.extras import EXTRAS
from milliner_models.columns.base import LARGEST, ColumnType
from milliner_models.columns.table import Table, distinct
from milliner_models.engines.engine import EngineName
from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import Encoder
from milliner_models.inputs.rows import MAX_WARNINGS
from milliner_models.inputs.warning_counts import WarningCounts, count_warning
from milliner_models.runtimes.loader import load_runtime
from milliner_models.runtimes.sound import Sounds
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.predictions import (
    EXPLANATIONS,
    TRANSCRIPTS,
    UNFAMILIAR_INPUT,
    WINDOWS,
    Notice,
    Predictions,
)
from milliner_models.spec.result import UNFAMILIARITY, declared_fields, reply_fields, tested_inputs
from milliner_models.spec.row_blocks import texts_of, values_of
from milliner_models.spec.schema import (
    AnyInput,
    AnyOutput,
    AudioInput,
    ImageInput,
    SpeechInput,
    TableInput,
    Tensors,
    Transcription,
)
from milliner_models.store import Store
from milliner_models.system.cores import usable_cores

_MORE_WARNINGS = "The server lists only its first warnings, so more categories may be unseen."


class Predictor:
    """One version of a model, which answers for the whole file even if `live` moves meanwhile.

    `extras` are the keys of those `EXTRAS` that were asked for.
    """

    def __init__(
        self, name: str, version: int, input: AnyInput, output: AnyOutput, extras: Sequence[str]
    ) -> None:
        if isinstance(input, SpeechInput):
            raise InvalidInput(f"{name} is a speech model: use `milliner transcribe`.")
        assert not isinstance(output, Transcription)
        self.name, self.version, self.input, self.output = name, version, input, output
        for key in extras:
            EXTRAS[key].check(name, input, output)
        self.extras, self.fields = extras, reply_fields(output)
        # What `Outputs` may hold beside the fields, as arrays of plain values.
        declared = {field.key for field in declared_fields(output)}
        self.plain_keys = [key for key in (TRANSCRIPTS, *extras) if key not in declared]

    def table(
        self, table: Table, encoder: Encoder, counts: WarningCounts, spared: Collection[str]
    ) -> Outputs:
        """The other arguments are for `Encoder.encode`."""
        raise NotImplementedError

    def files(self, contents: list[bytes]) -> Outputs:
        raise NotImplementedError

    def instances(self, rows: Array | list[Any]) -> list[Any]:
        """For an imported ONNX model."""
        raise NotImplementedError

    def recordings(self, contents: list[bytes], language: str | None) -> Predictions:
        """For a model of one text."""
        raise NotImplementedError

    def outputs_in(self, answer: Predictions) -> Outputs:
        outputs = Outputs({f.name: f.from_plain(getattr(answer, f.key)) for f in self.fields})
        for key in self.plain_keys:
            if (values := getattr(answer, key)) is not None:
                outputs[key] = np.fromiter(values, object, len(values))
        if tested := tested_inputs(self.output):
            # A reply tells only which side of the limit each input is on.
            outputs[UNFAMILIARITY] = np.zeros((len(answer.predictions), len(tested)), np.float32)
            for warning in answer.warnings:
                if warning.code == UNFAMILIAR_INPUT:
                    outputs[UNFAMILIARITY][warning.row, tested.index(warning.field)] = np.inf
        return outputs


class StorePredictor(Predictor):
    def __init__(
        self,
        location: str | None,
        name: str,
        version: str | None,
        engine: EngineName | None,
        extras: Sequence[str] = (),
    ) -> None:
        store = Store(location)
        manifest = store.manifest(name, version)
        super().__init__(manifest.name, manifest.version, manifest.input, manifest.output, extras)
        if isinstance(self.input, Tensors) and engine == "native":
            raise InvalidInput(f"{name} is an imported ONNX file, which only onnxruntime can run.")
        if isinstance(self.input, ImageInput):
            # The native engine would only build the same session, to share it with other models.
            engine = engine or "onnx"
        self._runtime = load_runtime(store, manifest, usable_cores(), engine)

    def table(
        self, table: Table, encoder: Encoder, counts: WarningCounts, spared: Collection[str]
    ) -> Outputs:
        batch = Batch(encoder.encode(table, counts, spared).values, [])
        outputs = self._runtime.infer(batch)
        if EXPLANATIONS in self.extras:
            outputs[EXPLANATIONS] = self._runtime.explanations(batch, outputs)
        return outputs

    def files(self, contents: list[bytes]) -> Outputs:
        from milliner_models.inputs.media.batches import media_batch

        if isinstance(self.input, AudioInput):
            return self._runtime.infer(Sounds(contents, WINDOWS in self.extras))
        assert not isinstance(self.input, TableInput | Tensors)
        return self._runtime.infer(media_batch(contents, self.input, usable_cores()))

    def instances(self, rows: Array | list[Any]) -> list[Any]:
        return self._runtime.predict(rows).predictions

    def recordings(self, contents: list[bytes], language: str | None) -> Predictions:
        from milliner_models.runtimes.described import DescribedModel

        assert isinstance(self._runtime, DescribedModel)
        heard = self._runtime.predict_recordings(contents, language)
        return self._runtime.with_explanations(heard) if EXPLANATIONS in self.extras else heard


class ServerPredictor(Predictor):
    def __init__(
        self,
        url: str,
        api_key: str | None,
        name: str,
        version: str | None,
        extras: Sequence[str] = (),
    ) -> None:
        from milliner_client import Client

        self._client = Client(url, api_key)
        model = self._client.model(name, version)
        super().__init__(model.name, model.version, model.input, model.output, extras)

    def table(
        self, table: Table, encoder: Encoder, counts: WarningCounts, spared: Collection[str]
    ) -> Outputs:
        """The rows go as they were read here, so other columns never leave this machine."""
        # Only the server can tell what is odd among the categories that it withholds.
        unlisted = {c.name for c in encoder.columns if c.withheld and c.type == "category"}
        own = {key: count for key, count in counts.items() if count.field not in unlisted}
        rows = encoder.encode(table, own, spared).values
        counts |= {key: count for key, count in own.items() if count.field not in unlisted}
        values = list(values_of(rows).T)
        if (texts := texts_of(rows)) is not None:
            for place, slot in encoder.rows.text_slots.items():
                values[place] = texts[:, slot]
        given = encoder.select(table, spared)[0]
        columns = (
            _exact_cells(kind, cells, table) if kind.column.withheld else kind.to_cells(of)
            for kind, cells, of in zip(encoder.rows.types, given, values, strict=True)
        )
        answer = self._ask(pl.DataFrame([*columns]))
        _count_warnings(answer.warnings, unlisted, table, counts)
        return self.outputs_in(answer)

    def files(self, contents: list[bytes]) -> Outputs:
        return self.outputs_in(self._ask(contents))

    def instances(self, rows: Array | list[Any]) -> list[Any]:
        return self._ask(rows).predictions

    def recordings(self, contents: list[bytes], language: str | None) -> Predictions:
        return self._ask(contents, language)

    def _ask(self, rows: Any, language: str | None = None) -> Predictions:
        if EXPLANATIONS in self.extras:
            return self._client.explain(self.name, rows, version=self.version)
        return self._client.predict(
            self.name, rows, version=self.version, language=language, windows=WINDOWS in self.extras
        )


def _exact_cells(kind: ColumnType, cells: pl.Series, table: Table) -> pl.Series:
    """For a column whose values only the server can work out, as it withholds their schema."""
    if kind.is_continuous:
        values = kind.read_column(cells, table)
        return kind.to_cells(np.where(np.abs(values) <= LARGEST, values, np.nan))
    texts, places = distinct(cells)
    return pl.Series(cells.name, texts, pl.String).gather(places)


def _count_warnings(
    listed: Sequence[Notice], fields: Collection[str], table: Table, counts: WarningCounts
) -> None:
    """Adds those of a reply that are about these fields."""
    for warning in listed:
        if warning.field in fields:
            count_warning(counts, warning.field, warning.code, table.first_row + warning.row)
    if fields and len(listed) >= MAX_WARNINGS and _MORE_WARNINGS not in table.habits.notes:
        table.habits.notes.append(_MORE_WARNINGS)
