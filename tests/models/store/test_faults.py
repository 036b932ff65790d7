"""The store after a killed writer and on a full disk."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys

import pytest

from milliner_models.errors import StoreUnavailable
from milliner_models.store import Store
from milliner_models.store.rollout import promote
from tests.support.needs import ROOT
from tests.support.tiny import publish

# Forks a writer for each line read, which kills itself at the Nth call that touches the disk.
WRITER = """
import os, signal, sys
from milliner_models.store import Store, rollout
from tests.support.tiny import publish

for line in sys.stdin:
    steps, folder = line.rstrip().split(" ", 1)
    steps = int(steps)
    if os.fork() == 0:
        def count(frame, event, function):
            global steps
            if event == "c_call" and function.__name__ in (
                "mkdir", "write", "fsync", "replace", "unlink", "rmdir"
            ):
                steps -= 1
                if steps < 0:
                    os.kill(os.getpid(), signal.SIGKILL)
        store = Store(folder)
        sys.setprofile(count)
        publish(store)
        rollout.promote(store, "m", 3, canary=50)
        rollout.promote(store, "m", 3)
        rollout.rollback(store, "m")
        rollout.prune(store, "m", 1)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def assert_whole(store):
    versions = store.versions("m")
    labels = store.labels("m")
    assert "live" in labels.labels
    assert labels.in_use | set(labels.history) <= set(versions)
    for version in versions:
        manifest = store.manifest("m", version)
        assert [store.read(manifest, file) for file in manifest.files] == [b"weights"] * 2


def test_kill_9_at_every_step(tmp_path):
    first = Store(tmp_path / "first")
    for promoted in (True, False, False):
        publish(first, promote=promoted)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    with subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as writer:
        for step in itertools.count():
            store = Store(shutil.copytree(first.location, tmp_path / str(step)))
            print(step, store.location, file=writer.stdin, flush=True)
            code = int(writer.stdout.readline())
            assert_whole(store)
            before = store.version_folders("m")
            assert publish(store).version > max(before)
            assert_whole(store)
            if code == 0:
                break
            assert code == -signal.SIGKILL
    assert step > 40
    assert 2 not in store.versions("m")


@pytest.mark.parametrize("writes_that_fit", range(10))
def test_a_full_disk_at_every_write(tmp_path, monkeypatch, writes_that_fit):
    store = Store(tmp_path)
    publish(store)
    calls = itertools.count()

    def fsync(_):
        if next(calls) >= writes_that_fit:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(StoreUnavailable, match="No space left"):
            publish(store)
    assert_whole(store)
    assert not list(tmp_path.rglob("*.draft"))
    assert publish(store).promoted


def test_a_real_write_that_stops_short(tmp_path):
    store = Store(tmp_path)
    publish(store)
    script = (
        "import resource, sys; from milliner_models.store import Store;"
        "from tests.support.tiny import publish;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096));"
        "publish(Store(sys.argv[1]), content=bytes(100_000))"
    )
    writer = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, cwd=ROOT)
    assert b"Cannot write to the store" in writer.stderr
    assert store.version_folders("m") == [1]
    promote(store, "m", 1)
    assert_whole(store)
