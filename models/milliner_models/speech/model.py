"""A speech version that is ready to transcribe."""

import re
from collections.abc import Iterator

import numpy as np

from milliner_models.arrays import Array
from milliner_models.description import decode_versioned
from milliner_models.errors import InvalidInput
from milliner_models.media.audio import decode_audio
from milliner_models.schema import SpeechInput, tag_of
from milliner_models.speech.pauses import HOP, Loudness, Piece
from milliner_models.speech.recogniser import Reading, Recogniser, loop_start
from milliner_models.speech.settings import FORMAT, SAMPLE_RATE, Settings
from milliner_models.speech.transcript import Segment, Transcript
from milliner_models.store import Manifest, Store


class SpeechModel:
    """Any number of threads may call one model at once."""

    def __init__(self, recogniser: Recogniser, languages: tuple[str, ...]) -> None:
        self._recogniser, self.languages = recogniser, languages

    def transcribe(self, clip: bytes, language: str | None = None) -> Transcript:
        """`language` is a code such as `en` or `pt-BR`. Without one, it is detected."""
        language = self._known(language)
        return self.transcribe_samples(decode_audio(clip, SAMPLE_RATE), language)

    def transcribe_samples(self, samples: Array, language: str | None) -> Transcript:
        loudness, segments, text = Loudness(samples), [], ""
        for piece in loudness.pieces():
            reading = self._recogniser.read(samples[piece.start * HOP : piece.stop * HOP], language, hasty=True)
            if reading.no_speech_probability > .6 and reading.mean_log_probability < -.8:
                continue
            language = reading.language or language
            said = self._recogniser.text(reading.tokens)
            text += said
            segments.append(Segment(piece.start / 50, piece.stop / 50, said.strip(), tuple(reading.tokens), reading.mean_log_probability, reading.no_speech_probability))
        return Transcript(text.strip(), language, len(samples) / SAMPLE_RATE, tuple(segments))

    def _known(self, language: str | None) -> str | None:
        if not language:
            return self.languages[0] if len(self.languages) == 1 else None
        code = re.split("[-_]", language.strip().lower())[0]
        if code not in self.languages:
            raise InvalidInput(
                f"This model does not know the language {language[:40]!r}. "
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
    settings = decode_versioned(store.read(manifest, "speech.json"), Settings, FORMAT, what)
    encoder, decoder = (store.read(manifest, file) for file in ("encoder.onnx", "decoder.onnx"))
    return SpeechModel(Recogniser(settings, encoder, decoder, threads), manifest.input.languages)
