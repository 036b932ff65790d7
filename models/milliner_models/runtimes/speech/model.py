"""A speech version that is ready to transcribe."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from msgspec import structs

from milliner_models.errors import InvalidInput
from milliner_models.inputs.forms import as_examples, file_content, is_file
from milliner_models.inputs.media.raw_audio import PCM, RawDecoder, RawFormat
from milliner_models.runtimes.runtime import Runtime
from milliner_models.runtimes.speech.languages import language_code
from milliner_models.runtimes.speech.migration import with_queries
from milliner_models.runtimes.speech.network import Network
from milliner_models.runtimes.speech.reader import Reader
from milliner_models.runtimes.speech.recogniser import Recogniser
from milliner_models.runtimes.speech.settings import FORMAT, SAMPLE_RATE, SpeechSettings
from milliner_models.runtimes.speech.transcriber import OnSegment, transcribe
from milliner_models.runtimes.speech.transcript import Transcript
from milliner_models.runtimes.speech.turns import Delta, Listener, TurnEnded
from milliner_models.spec.batch import Outputs
from milliner_models.spec.hints import Hints, make_hints
from milliner_models.spec.predictions import DOUBTS, RECORDINGS, Notice, Predictions
from milliner_models.spec.result import PREDICTION
from milliner_models.spec.schema import SpeechInput, tag_of
from milliner_models.spec.versioned import decode_versioned
from milliner_models.store import Manifest, Store
from milliner_models.system.slices import checkpoint

# In `Outputs`, each recording's whole `Transcript`.
WHOLE = "whole"


class Recordings(NamedTuple):
    """Each clip is a path, an open file or bytes."""

    clips: Sequence[Any]
    hints: Hints = Hints()
    warnings: Sequence[Notice] = ()
    on_segment: OnSegment | None = None


class SpeechModel(Runtime[Recordings]):
    def __init__(self, manifest: Manifest, recogniser: Recogniser) -> None:
        super().__init__(manifest.name, manifest.version, manifest.input, manifest.output)
        self.languages = recogniser.settings.language_codes
        self._recogniser = recogniser

    def transcribe(
        self,
        clip: Any,
        language: str | Iterable[str] | None = None,
        *,
        terms: Iterable[str] | None = None,
        prompt: str | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> Transcript:
        """`clip` is a path, an open file or bytes. `language` is one such as `pt-BR`, or several.

        `terms` and the uncommon words of `prompt` are favoured. `on_text` gets each stretch when it
        is ready. Joined, they are the transcript's text.
        """
        reader = self.reader(make_hints(language, terms, prompt))
        return transcribe(reader, file_content(clip), on_text and (lambda text, _: on_text(text)))

    def predict(
        self,
        files: Any,
        language: str | Iterable[str] | None = None,
        *,
        terms: Iterable[str] | None = None,
        prompt: str | None = None,
    ) -> Predictions:
        """The text of each recording, given as a path, an open file or bytes."""
        clips = as_examples(files)
        if not isinstance(clips, list) or not all(map(is_file, clips)):
            raise InvalidInput(f"{self.name} takes recordings, as paths, open files or bytes.")
        return self._predictions(Recordings(clips, make_hints(language, terms, prompt)))

    def infer(self, examples: Recordings) -> Outputs:
        transcripts = []
        for row, clip in enumerate(examples.clips):
            checkpoint(len(examples.clips))
            reader = self.reader(examples.hints)
            try:
                transcripts.append(transcribe(reader, file_content(clip), examples.on_segment))
            except InvalidInput as error:
                error.row = row
                raise
        return outputs_of(transcripts)

    def listen(
        self,
        pieces: Iterable[bytes],
        sample_rate: int,
        language: str | Iterable[str] | None = None,
        *,
        terms: Iterable[str] | None = None,
        prompt: str | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> Transcript:
        """For speech that is going on, as pieces of 16-bit little-endian samples of one channel.

        The rest is as for `transcribe`.
        """
        listener = Listener(self.reader(make_hints(language, terms, prompt), is_live=True), None)
        decoder = RawDecoder(RawFormat(PCM, sample_rate), SAMPLE_RATE)
        for event in listener.hear_all(map(decoder.decode, pieces)):
            if on_text and isinstance(event, Delta):
                on_text(event.text)
        return cast(TurnEnded, event).transcript

    def seconds_a_look(self) -> float:
        """What one look at a live session's window takes on this machine, on the calling thread."""
        network, times = self._recogniser.network, []
        sound = np.random.default_rng(0).normal(0, 0.1, 4 * SAMPLE_RATE).astype(np.float32)
        for _ in range(3):
            began, state = time.thread_time(), network.encode(sound)
            # The words that were sent, and then a few new ones.
            for count in (12, 1, 1, 1, 1, 1, 1):
                state = network.step(state, [network.settings.start] * count)
            times.append(time.thread_time() - began)
        return min(times)

    def reader(self, hints: Hints, is_live: bool = False) -> Reader:
        """For one recording or session. Of several languages, those that it lacks are left out."""
        codes = dict.fromkeys(map(language_code, hints.languages))
        known = tuple(code for code in codes if code in self.languages)
        if codes and not known:
            raise InvalidInput(
                f"{self.name} does not know the language {hints.languages[0][:40]!r}. "
                f"It knows: {', '.join(self.languages)}.",
                code="unknown_language",
                field="language",
            )
        only = self.languages if len(self.languages) == 1 else ()
        return Reader(self._recogniser, structs.replace(hints, languages=known or only), is_live)


def outputs_of(transcripts: Sequence[Transcript]) -> Outputs:
    columns: dict[str, Iterable[object]] = {
        PREDICTION: (transcript.text for transcript in transcripts),
        RECORDINGS: (transcript.details() for transcript in transcripts),
        DOUBTS: (transcript.warnings for transcript in transcripts),
        WHOLE: transcripts,
    }
    return Outputs({name: np.fromiter(values, object) for name, values in columns.items()})


def load_speech(store: Store, manifest: Manifest, threads: int) -> SpeechModel:
    if not isinstance(manifest.input, SpeechInput):
        raise InvalidInput(
            f"{manifest.name} takes {tag_of(manifest.input)} input; this needs a speech model."
        )
    what = f"speech.json of {manifest.name} version {manifest.version}"
    settings = decode_versioned(store.read(manifest, "speech.json"), SpeechSettings, FORMAT, what)
    encoder, decoder = (store.read(manifest, file) for file in ("encoder.onnx", "decoder.onnx"))
    if settings.format == 1:
        decoder = with_queries(decoder)
    return SpeechModel(manifest, Recogniser(Network(settings, encoder, decoder, threads)))
