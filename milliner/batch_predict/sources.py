"""Where `milliner predict` gets its answers: from a stored model, or from a server."""

from typing import Any

import numpy as np
import polars as pl

from milliner_models.columns.registry import type_of
from milliner_models.engines.engine import EngineName
from milliner_models.errors import InvalidInput
from milliner_models.runtimes.loader import load_runtime
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.predictions import TRANSCRIPTS, Predictions
from milliner_models.spec.result import reply_fields
from milliner_models.spec.row_blocks import texts_of, values_of
from milliner_models.spec.schema import (
    AnyInput,
    AnyOutput,
    SpeechInput,
    TableInput,
    Tensors,
    Transcription,
)
from milliner_models.store import Store
from milliner_models.system.cores import usable_cores


class Predictor:
    """One version of a model, which answers for the whole file even if `live` moves meanwhile."""

    def __init__(self, name: str, version: int, input: AnyInput, output: AnyOutput) -> None:
        if isinstance(input, SpeechInput):
            raise InvalidInput(f"{name} is a speech model: use `milliner transcribe`.")
        assert not isinstance(output, Transcription)
        self.name, self.version, self.input, self.output = name, version, input, output

    def rows(self, values: Array) -> Outputs:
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
        fields = reply_fields(self.output)
        outputs = Outputs({f.name: f.from_plain(getattr(answer, f.key)) for f in fields})
        if answer.transcripts is not None:
            outputs[TRANSCRIPTS] = np.array(answer.transcripts, object)
        return outputs


class StorePredictor(Predictor):
    def __init__(
        self, location: str | None, name: str, version: str | None, engine: EngineName | None
    ) -> None:
        store = Store(location)
        manifest = store.manifest(name, version)
        super().__init__(manifest.name, manifest.version, manifest.input, manifest.output)
        if isinstance(self.input, Tensors) and engine == "native":
            raise InvalidInput(f"{name} is an imported ONNX file, which only onnxruntime can run.")
        self._runtime = load_runtime(store, manifest, usable_cores(), engine)

    def rows(self, values: Array) -> Outputs:
        return self._runtime.infer(Batch(values, []))

    def files(self, contents: list[bytes]) -> Outputs:
        from milliner_models.inputs.media.batches import media_batch

        assert not isinstance(self.input, TableInput | Tensors)
        return self._runtime.infer(media_batch(contents, self.input, usable_cores()))

    def instances(self, rows: Array | list[Any]) -> list[Any]:
        return self._runtime.predict(rows).predictions

    def recordings(self, contents: list[bytes], language: str | None) -> Predictions:
        from milliner_models.runtimes.described import DescribedModel

        assert isinstance(self._runtime, DescribedModel)
        return self._runtime.predict_recordings(contents, language)


class ServerPredictor(Predictor):
    def __init__(self, url: str, api_key: str | None, name: str, version: str | None) -> None:
        from milliner_client import Client

        self._client = Client(url, api_key)
        model = self._client.model(name, version)
        super().__init__(model.name, model.version, model.input, model.output)

    def rows(self, values: Array) -> Outputs:
        """The rows go as they were read here, so other columns never leave this machine."""
        assert isinstance(self.input, TableInput)
        columns = list(values_of(values).T)
        if (texts := texts_of(values)) is not None:
            for place, cells in zip(self.input.text_places, texts.T, strict=True):
                columns[place] = cells
        pairs = zip(self.input.columns, columns, strict=True)
        return self._request(pl.DataFrame([type_of(column).to_cells(of) for column, of in pairs]))

    def files(self, contents: list[bytes]) -> Outputs:
        return self._request(contents)

    def instances(self, rows: Array | list[Any]) -> list[Any]:
        return self._client.predict(self.name, rows, version=self.version).predictions

    def recordings(self, contents: list[bytes], language: str | None) -> Predictions:
        return self._client.predict(self.name, contents, version=self.version, language=language)

    def _request(self, examples: Any) -> Outputs:
        return self.outputs_in(self._client.predict(self.name, examples, version=self.version))
