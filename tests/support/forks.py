"""Counts the threads, its libraries' too, that a `milliner` command has whenever it forks."""

import os
import re
from pathlib import Path

from tests.support.needs import unavailable

_PROGRAM = """
import os, sys

def watch(event, _):
    if event == "os.fork" and os.getpid() == master:
        print("threads at a fork:", len(os.listdir("/proc/self/task")), file=sys.stderr, flush=True)

master = os.getpid()
sys.addaudithook(watch)
"""


def watching_forks(folder):
    """The variables with which to start the command."""
    if not Path("/proc/self/task").is_dir():
        unavailable("needs Linux's list of a process's threads")
    (folder / "sitecustomize.py").write_text(_PROGRAM)
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "2"}


def threads_at_forks(log):
    return {int(count) for count in re.findall(r"threads at a fork: (\d+)", log)}
