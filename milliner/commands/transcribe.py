import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

from milliner.commands import Result
from milliner.streams import show
from milliner.terminal import printable, say
from milliner_models.errors import InvalidInput

_PIECE_BYTES = 1 << 18
_WARNINGS = {
    "no_speech": "No speech was heard.",
    "other_language": "Some of the speech is in another language, and is left out or misread.",
    "low_confidence": "The model is unsure of some of the words.",
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("clip", help="a recording; - is standard input")
    add("--name", help="the model (default: the one called speech, or the only speech model)")
    add("--version", help="a version's number or label (default: live)")
    add("--language", help="a code such as en, or several such as en,es (default: detected)")
    add("--terms", action="append", help="names and jargon to favour, with commas between them")
    add("--prompt", help="a text whose uncommon words are favoured")
    add("--stream", action="store_true", help="print the text as it is heard")
    add(
        "--rate", type=int, metavar="HZ", help="CLIP is live: bare 16-bit mono samples at this rate"
    )
    add("--url", help="ask this server instead of the store")
    add("--api-key", help="the key for --url (default: MILLINER_API_KEY)")


def run(arguments: Namespace) -> Result:
    streams = arguments.stream or arguments.rate is not None
    hints = {name: getattr(arguments, name) for name in ("language", "terms", "prompt")}
    on_text = partial(_print, arguments.json) if streams else None
    with _opened(arguments.clip) as file:
        answer = (_served if arguments.url else _stored)(arguments, file, hints, on_text)
    if streams and answer["text"]:
        _print(arguments.json, "\n")
    for code in answer["warnings"]:
        say(_WARNINGS.get(code, code))
    return Result(answer, None if streams else answer["text"])


def _opened(clip: str) -> AbstractContextManager[BufferedIOBase]:
    return cast(BufferedIOBase, sys.stdin.buffer) if clip == "-" else Path(clip).open("rb")


def _print(as_json: bool, text: str) -> None:
    """With --json, standard output is for the result alone."""
    if as_json:
        print(printable(text), end="", file=sys.stderr, flush=True)
    elif failure := show(printable(text), end=""):
        raise failure


def _whole(file: BufferedIOBase) -> bytes:
    from milliner_models.inputs.media.audio import MAX_BYTES

    return file.read(MAX_BYTES + 1)


def _pieces(file: BufferedIOBase) -> Iterator[bytes]:
    """As much as has arrived, each time. A recording's header would be heard as noise."""
    from milliner_models.inputs.media.signatures import is_recording

    piece = file.read1(_PIECE_BYTES)
    # Samples can begin as a frame of MP3 does, with a byte of ones.
    if is_recording(piece) and piece[0] != 0xFF:
        raise InvalidInput("--rate is for bare samples. For a recording's file, use --stream.")
    while piece:
        yield piece
        piece = file.read1(_PIECE_BYTES)


def _stored(
    arguments: Namespace, file: BufferedIOBase, hints: dict[str, Any], on_text: Any
) -> dict[str, Any]:
    from milliner_models.runtimes.speech import load_speech
    from milliner_models.runtimes.speech.default import default_speech_model, speech_models
    from milliner_models.store import Store
    from milliner_models.system.cores import usable_cores

    store = Store(arguments.store)
    name = arguments.name or default_speech_model(speech_models(store))
    model = load_speech(store, store.manifest(name, arguments.version), usable_cores())
    if arguments.rate is None:
        heard = model.transcribe(_whole(file), **hints, on_text=on_text)
    else:
        heard = model.listen(_pieces(file), arguments.rate, **hints, on_text=on_text)
    answer = {"model": name, "version": model.version, "text": heard.text}
    return answer | {"warnings": heard.warnings} | ({} if on_text else dict(heard.details()))


def _served(
    arguments: Namespace, file: BufferedIOBase, hints: dict[str, Any], on_text: Any
) -> dict[str, Any]:
    from milliner_client import Client
    from milliner_models.runtimes.speech.default import default_speech_model
    from milliner_models.spec.schema import SpeechInput

    with Client(arguments.url, arguments.api_key or os.environ.get("MILLINER_API_KEY")) as client:
        name = arguments.name or default_speech_model(
            [model.name for model in client.models() if isinstance(model.input, SpeechInput)]
        )
        model = client.model(name, arguments.version)
        if not isinstance(model.input, SpeechInput):
            raise InvalidInput(f"{name} is not a speech model.")
        about, hints = {"model": name, "version": model.version}, hints | {"version": model.version}
        if on_text is None:
            reply = client.predict(name, [_whole(file)], **hints)
            codes = [warning.code for warning in reply.warnings]
            details = dict(reply.recordings[0]) if reply.recordings else {}
            return about | {"text": reply.predictions[0], "warnings": codes, **details}
        if arguments.rate is None:
            heard = client.transcribe(name, _whole(file), **hints, on_text=on_text)
        else:
            heard = client.listen(name, _pieces(file), arguments.rate, **hints, on_text=on_text)
        return about | {"text": heard.text, "warnings": heard.warnings}
