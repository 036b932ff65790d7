"""Runs `milliner` commands in this process, which saves importing the libraries each time."""

import contextlib
import io
import json
from typing import NamedTuple

from milliner.cli import execute


class Finished(NamedTuple):
    code: int
    out: str
    err: str


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = execute([str(argument) for argument in arguments])
    return Finished(code, out.getvalue(), err.getvalue())


def succeed(*arguments):
    """The JSON result of a command that must work."""
    finished = run(*arguments, "--json")
    assert finished.code == 0, finished.err
    return json.loads(finished.out)


def fail(*arguments):
    """The message of a command that must be refused on purpose."""
    finished = run(*arguments, "--json")
    assert finished.code != 0, finished.out
    failure = json.loads(finished.out)
    assert failure["code"] != "internal_error", failure
    return failure["error"]
