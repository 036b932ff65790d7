"""Commands whose standard streams are closed, broken or full."""

import contextlib
import os
import subprocess
import sys

import pytest

from milliner_models.store import Store
from milliner_service.core.keys import read_keys
from tests.support.needs import PENGUINS

# The command `models`, with its work replaced by much talk and the writing of a file.
TALKER = """
import sys
from milliner import cli
from milliner.commands import Result, models

def run(arguments):
    with open(arguments.name, "w") as file:
        print("remark\\n" * 20_000, file=sys.stderr, flush=True)
        file.write(f"{file.fileno() > 2} {sys.stdin.read()!r}")
    return Result(None, "result\\n" * 20_000)

models.run = run
sys.exit(cli.main())
"""


def run(redirection, *arguments, **streams):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(command, **pipes | streams, text=True, timeout=300)


@contextlib.contextmanager
def pipe(state):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as reader, os.fdopen(writing, "wb") as writer:
        if state == "broken":
            reader.close()
        os.set_blocking(writing, state != "non-blocking")
        yield writer


@pytest.mark.parametrize("redirection", ["2>&-", "<&- 2>&-", "2>/dev/full", "2</dev/null"])
def test_work_goes_on_without_standard_error(tmp_path, redirection):
    finished = run(redirection, "-c", TALKER, "models", tmp_path / "out")
    assert (finished.returncode, finished.stdout.count("result")) == (0, 20_000)
    assert (tmp_path / "out").read_text() == "True ''" and "remark" not in finished.stdout


@pytest.mark.parametrize("state", ["broken", "unread", "non-blocking"])
def test_work_goes_on_whatever_the_reader_of_its_remarks_does(tmp_path, state):
    with pipe(state) as stderr:
        assert run("", "-c", TALKER, "models", tmp_path / "out", stderr=stderr).returncode == 0


def test_a_slow_reader_of_a_non_blocking_pipe_loses_nothing(tmp_path):
    script = f"import os; os.set_blocking(1, False)\n{TALKER}"
    words = run("2>&1", "-c", script, "models", tmp_path / "out").stdout
    assert len(words) == 2 * (7 * 20_000 + 1)


def test_a_result_that_cannot_be_printed_is_a_failure(tmp_path):
    finished = run(">/dev/full", "-c", TALKER, "models", tmp_path / "out", "--json")
    assert finished.returncode == 1 and finished.stderr.endswith("No space left on device.\n")
    with pipe("broken") as stdout:
        assert run("", "-c", TALKER, "models", tmp_path / "out", stdout=stdout).returncode == 141


def test_train_stores_its_model_with_every_stream_closed(tmp_path):
    train = ["train", PENGUINS, "--target", "species", "--model", "tree", "--name", "m"]
    assert run("<&- >&- 2>&-", "-m", "milliner", *train, "--store", tmp_path).returncode == 0
    assert Store(tmp_path).live("m")


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_a_key_that_nobody_saw_is_revoked(tmp_path, redirection):
    finished = run(redirection, "-m", "milliner", "keys", "create", "--store", tmp_path)
    assert finished.returncode == 1 and "revoked" in finished.stderr
    assert read_keys(Store(tmp_path)) == []
