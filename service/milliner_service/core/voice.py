"""A recording for a model of text goes through two inferences, each on its own model's queue."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar, cast

from milliner_models.errors import InvalidInput
from milliner_models.inputs.rows import RowDecoder
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.speech import Recordings
from milliner_models.runtimes.speech.default import voice_model
from milliner_models.runtimes.voice import spoken_rows
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.predictions import TRANSCRIPTS, Notice
from milliner_models.spec.schema import SpeechInput, TableInput
from milliner_service.core.catalog import Catalog
from milliner_service.core.inference import Inference
from milliner_service.core.keys import FULL_ACCESS, Key
from milliner_service.core.model_version import ModelVersion
from milliner_service.errors import Forbidden

T = TypeVar("T")


def check_is_speech(model: ModelVersion) -> None:
    if not isinstance(model.manifest.input, SpeechInput):
        raise InvalidInput(f"{model.name} is not a speech model.", field="model")


def speech_models_for(catalog: Catalog, key: Key) -> list[str]:
    return [
        name
        for name, routing in catalog.models.items()
        if routing.labels
        and key.allows(name)
        and isinstance(routing.representative.manifest.input, SpeechInput)
    ]


def speech_model_for(catalog: Catalog, key: Key) -> str:
    """The default among those that the key may use, since the reply gives away the transcript."""
    names = [
        name for name in speech_models_for(catalog, FULL_ACCESS) if catalog.loaded(name, None, None)
    ]
    allowed = [name for name in names if key.allows(name)]
    if names and not allowed:
        message = "A recording needs a speech model too, and this key is for none."
        raise Forbidden(message, code="model_not_allowed")
    return voice_model(allowed)


class Transcripts(NamedTuple):
    texts: list[str]
    warnings: Sequence[Notice]


class Transcribing(Inference[Transcripts]):
    recordings: Recordings

    def input_bytes(self) -> int:
        return sum(map(len, self.recordings.clips))

    def decode(self, model: ModelVersion) -> Recordings:
        return self.recordings

    def encode(self, model: ModelVersion, examples: Decoded, outputs: Outputs) -> Transcripts:
        return Transcripts(list(outputs.prediction), examples.warnings)


class Transcribed(Inference[T]):
    """`asked` writes the reply, from outputs that include the `transcripts`."""

    asked: Inference[T]
    heard: Transcripts

    @property
    def is_traffic(self) -> bool:  # type: ignore[override]
        return self.asked.is_traffic

    def decode(self, model: ModelVersion) -> Batch:
        return spoken_rows(model.prepared(_row_decoder), *self.heard)

    def encode(self, model: ModelVersion, examples: Decoded, outputs: Outputs) -> T:
        outputs = Outputs(outputs | {TRANSCRIPTS: self.heard.texts})
        return self.asked.encode(model, examples, outputs)


def _row_decoder(model: ModelVersion) -> RowDecoder:
    return RowDecoder(cast(TableInput, model.manifest.input))
