"""Starts each contender as a server on loopback, and calls it."""

import contextlib
import json
import pickle
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks.harness import MILLINER, ROOT, environment, peer_python
from benchmarks.speech.peer import MOONSHINE, WHISPER
from milliner_models.system.cores import usable_cores

# torch and transformers only convert Whisper's weights for faster-whisper.
_REQUIREMENTS = (
    "faster-whisper",
    "av<19",  # which drops an option that faster-whisper 1.2 passes
    "useful-moonshine-onnx",
    "sherpa-onnx",
    "torch==2.13.0",
    "transformers",
)


class Caller:
    """One kept connection to one model."""

    def __init__(self, url: str, model: str = "", query: str = "?language=en") -> None:
        self._connection = HTTPConnection(urlsplit(url).netloc)
        self._path = f"/v1/models/{model}:predict{query}"

    def call(self, body: bytes) -> tuple[Any, float]:
        """The prediction, and the seconds that it took."""
        start = time.perf_counter()
        self._connection.request("POST", self._path, body)
        reply = self._connection.getresponse()
        content = reply.read()
        seconds = time.perf_counter() - start
        if reply.status != 200:
            raise RuntimeError(f"{self._path} answered {reply.status}: {content!r}")
        return json.loads(content)["predictions"][0], seconds


def fill_store(store: Path) -> None:
    penguins = ROOT / "milliner" / "data" / "penguins.csv"
    commands = {
        "moonshine": ["import", f"hf:{MOONSHINE}"],
        "whisper": ["import", f"hf:{WHISPER}"],
        "penguins": ["train", str(penguins), "--target", "species", "--model", "boosting"],
    }
    for name, command in commands.items():
        if not (store / name).exists():
            whole = [*MILLINER, *command, "--name", name, "--store", str(store)]
            subprocess.run(whole, check=True, stdout=subprocess.DEVNULL)


def milliner(store: Path, workers: int) -> contextlib.AbstractContextManager[str]:
    options = ["--json", "--no-access-log", "--port", 0, "--workers", workers, "--store", store]
    return running([*MILLINER, "serve", *options])


def peer(name: str, threads: int) -> contextlib.AbstractContextManager[str]:
    return running(peer_command(name, threads))


def timed_words(windows: Sequence[tuple[Any, str]]) -> tuple[list[list[Any]], float]:
    """faster-whisper's words and times for each sound and its text so far, and its seconds."""
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump(list(windows), file)
        file.flush()
        command = [*peer_command("timed-words", usable_cores()), file.name]
        printed = subprocess.check_output(list(map(str, command)), env=environment())
    answer = json.loads(printed)
    return answer["words"], answer["seconds"]


def peer_command(name: str, threads: int) -> list[object]:
    python = peer_python("speech", *_REQUIREMENTS)
    return [python, Path(__file__).with_name("peer.py"), name, threads, python.parents[1]]


@contextlib.contextmanager
def running(command: Sequence[object]) -> Iterator[str]:
    arguments = list(map(str, command))
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment()) as process:
        try:
            assert process.stdout
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.send_signal(signal.SIGTERM)
