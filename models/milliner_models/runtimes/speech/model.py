"""A speech version that is ready to transcribe."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.inputs.forms import as_examples, file_content, is_file
from milliner_models.runtimes.runtime import Runtime
from milliner_models.runtimes.speech.languages import language_code
from milliner_models.runtimes.speech.recogniser import Recogniser
from milliner_models.runtimes.speech.settings import FORMAT, SpeechSettings
from milliner_models.runtimes.speech.transcriber import transcribe
from milliner_models.runtimes.speech.transcript import Transcript
from milliner_models.spec.batch import Outputs
from milliner_models.spec.predictions import Notice, Predictions
from milliner_models.spec.schema import SpeechInput, tag_of
from milliner_models.spec.versioned import decode_versioned
from milliner_models.store import Manifest, Store
from milliner_models.system.slices import checkpoint


class Recordings(NamedTuple):
    """Each clip is a path, an open file or bytes. With no language, each clip's is detected."""

    clips: Sequence[Any]
    language: str | None = None
    warnings: Sequence[Notice] = ()


class SpeechModel(Runtime[Recordings]):
    def __init__(self, manifest: Manifest, recogniser: Recogniser) -> None:
        super().__init__(manifest.name, manifest.version, manifest.input, manifest.output)
        self.languages = recogniser.settings.language_codes
        self._recogniser = recogniser

    def transcribe(self, clip: Any, language: str | None = None) -> Transcript:
        """`clip` is a path, an open file or bytes. `language`, such as `pt-BR`, skips detection."""
        language = self._known(language)
        return transcribe(self._recogniser, file_content(clip), language)

    def predict(self, files: Any, language: str | None = None) -> Predictions:
        """The text of each recording, given as a path, an open file or bytes."""
        clips = as_examples(files)
        if not isinstance(clips, list) or not all(map(is_file, clips)):
            raise InvalidInput(f"{self.name} takes recordings, as paths, open files or bytes.")
        return self._predictions(Recordings(clips, language))

    def infer(self, examples: Recordings) -> Outputs:
        """Beside the texts, `transcripts` holds each whole `Transcript`, for subtitles."""
        language, transcripts = self._known(examples.language), []
        for row, clip in enumerate(examples.clips):
            checkpoint(len(examples.clips))
            try:
                transcripts.append(self.transcribe(clip, language))
            except InvalidInput as error:
                error.row = row
                raise
        texts = np.array([transcript.text for transcript in transcripts], object)
        return Outputs(prediction=texts, transcripts=np.fromiter(transcripts, object))

    def _known(self, language: str | None) -> str | None:
        if not language:
            return self.languages[0] if len(self.languages) == 1 else None
        code = language_code(language)
        if code not in self.languages:
            raise InvalidInput(
                f"{self.name} does not know the language {language[:40]!r}. "
                f"It knows: {', '.join(self.languages)}.",
                code="unknown_language",
                field="language",
            )
        return code


def load_speech(store: Store, manifest: Manifest, threads: int) -> SpeechModel:
    if not isinstance(manifest.input, SpeechInput):
        raise InvalidInput(
            f"{manifest.name} takes {tag_of(manifest.input)} input; this needs a speech model."
        )
    what = f"speech.json of {manifest.name} version {manifest.version}"
    settings = decode_versioned(store.read(manifest, "speech.json"), SpeechSettings, FORMAT, what)
    encoder, decoder = (store.read(manifest, file) for file in ("encoder.onnx", "decoder.onnx"))
    return SpeechModel(manifest, Recogniser(settings, encoder, decoder, threads))
