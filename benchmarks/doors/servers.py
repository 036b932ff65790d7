"""Milliner and the hand-written server, each with one worker on one core."""

import json
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from benchmarks.doors.models import CASES
from benchmarks.harness import peer_python
from benchmarks.serving.load import Server, started

_NEEDS = ("fastapi", "uvicorn[standard]", "onnxruntime", "orjson", "polars", "tritonclient")


def peers_python() -> Path:
    return peer_python("doors", *_NEEDS)


def ours(folder: Path, **variables: str) -> AbstractContextManager[Server]:
    command = "-m milliner serve --store store --workers 1 --port {port}"
    return started([sys.executable, *command.split()], folder, **variables)


def theirs(folder: Path, names: Sequence[str]) -> AbstractContextManager[Server]:
    script = Path(__file__).with_name("peer.py")
    return started([peers_python(), script, *names], folder)


def one_row(name: str) -> bytes:
    return json.dumps({"instances": CASES[name].rows(1).drop("y").to_dicts()}).encode()
