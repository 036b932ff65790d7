import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from milliner.commands import Result
from milliner.terminal import say
from milliner_models.errors import InvalidInput

if TYPE_CHECKING:
    from milliner_models.spec.predictions import Predictions


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("clip", help="a recording; - is standard input")
    add("--name", help="the model (default: the one called speech, or the only speech model)")
    add("--version", help="a version's number or label (default: live)")
    add("--language", help="a code such as en or de (default: detected)")
    add("--url", help="ask this server instead of the store")
    add("--api-key", help="the key for --url (default: MILLINER_API_KEY)")


def run(arguments: Namespace) -> Result:
    from milliner_models.inputs.media.audio import MAX_BYTES

    with sys.stdin.buffer if arguments.clip == "-" else Path(arguments.clip).open("rb") as file:
        clip = file.read(MAX_BYTES + 1)
    answer = (_served if arguments.url else _stored)(arguments, clip)
    (text,) = answer.predictions
    if not text:
        say("No speech was heard.")
    return Result({"model": answer.model, "version": answer.version, "text": text}, text)


def _stored(arguments: Namespace, clip: bytes) -> "Predictions":
    from milliner_models.runtimes.speech import load_speech
    from milliner_models.runtimes.speech.default import default_speech_model, speech_models
    from milliner_models.store import Store
    from milliner_models.system.cores import usable_cores

    store = Store(arguments.store)
    name = arguments.name or default_speech_model(speech_models(store))
    model = load_speech(store, store.manifest(name, arguments.version), usable_cores())
    return model.predict(clip, arguments.language)


def _served(arguments: Namespace, clip: bytes) -> "Predictions":
    from milliner_client import Client
    from milliner_models.runtimes.speech.default import default_speech_model
    from milliner_models.spec.schema import SpeechInput

    with Client(arguments.url, arguments.api_key or os.environ.get("MILLINER_API_KEY")) as client:
        name = arguments.name or default_speech_model(
            [model.name for model in client.models() if isinstance(model.input, SpeechInput)]
        )
        if not isinstance(client.model(name, arguments.version).input, SpeechInput):
            raise InvalidInput(f"{name} is not a speech model.")
        return client.predict(name, [clip], version=arguments.version, language=arguments.language)
