import json
import multiprocessing
import os
import shlex
import socket
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from milliner.commands import Result
from milliner.streams import show
from milliner_models.errors import InvalidInput
from milliner_service.process.forking import import_numpy_without_threads, in_child

if TYPE_CHECKING:
    from milliner_models.store import Store


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8000, help="(default: 8000)")


def run(arguments: Namespace) -> Result:
    import_numpy_without_threads()
    with tempfile.TemporaryDirectory(prefix="milliner-demo-") as scratch:
        return _run(arguments, Path(scratch))


def _run(arguments: Namespace, scratch: Path) -> Result:
    from milliner.demo.models import add_examples
    from milliner_models.store import Store
    from milliner_service.process.server import serve
    from milliner_service.settings import Settings

    _check_free(arguments.port)
    store = Store(arguments.store)
    # In a process of its own, so that the server inherits no training library.
    spawning = multiprocessing.get_context("spawn")
    trainer = spawning.Process(target=add_examples, args=[store, scratch], daemon=True)
    trainer.start()
    trainer.join()
    in_child(store.check_exists, "penguins")

    def announce(url: str) -> None:
        tries = in_child(_things_to_try, store, url)
        text = "".join(f"\n{_TITLES[key]}\n  {value}\n" for key, value in tries.items())
        show(json.dumps(tries) if arguments.json else f"{text}\nCtrl-C stops.")

    serve(Settings(store=store.location, port=arguments.port), announce)


_PENGUIN = {
    "island": "Biscoe",
    "bill_length_mm": 47.5,
    "bill_depth_mm": 15.0,
    "flipper_length_mm": 218,
    "body_mass_g": 5000,
    "sex": None,
    "year": 2008,
}
_TITLES = {
    "curl": "Ask for a penguin's species:",
    "speech": "Transcribe a recording of your own:",
    "url": "Open the phone app to draw a digit, speak or fill in a form (the API is at /docs):",
}


def _things_to_try(store: "Store", url: str) -> dict[str, str]:
    body = json.dumps({"instances": [_PENGUIN]})
    post = f"-H 'Content-Type: application/json' -d {shlex.quote(body)}"
    tries = {"curl": f"curl {url}/v1/models/penguins:predict {post}"}
    if store.live("speech"):
        tries["speech"] = f"curl {url}/v1/models/speech:predict -F file=@memo.m4a"
    return tries | {"url": url}


def _check_free(port: int) -> None:
    """Before the minute of training, not after it."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno or 0) if isinstance(error, OSError) else "No such port"
        raise InvalidInput(
            f"Cannot listen on port {port}: {cause}. Choose another with --port (make: PORT=)."
        ) from error
