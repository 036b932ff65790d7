"""The store after a killed or stalled writer, on a full disk, and without its labels."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from obstore.store import S3Store

from milliner_models.errors import NotFound, Refused, StoreUnavailable
from milliner_models.store import Store, rollout
from milliner_models.store.rollout import promote, prune
from tests.support.needs import ROOT
from tests.support.tiny import add, publish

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


def backdate(folder):
    for path in (folder, *folder.iterdir()):
        os.utime(path, (0, 0))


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
            # Killed before it could take its lease, a writer is known to be dead only by its age.
            for folder in Path(store.location, "m").iterdir():
                if folder.is_dir() and not any(file.stat().st_size for file in folder.iterdir()):
                    backdate(folder)
            prune(store, "m", keep=9)
            assert store.version_folders("m") == store.versions("m")
            assert not list(Path(store.location).rglob(".*"))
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


def before_writing(monkeypatch, store, file, action):
    replace = store.backend.replace

    def watched(key, *arguments):
        if key.endswith(file):
            action()
        return replace(key, *arguments)

    monkeypatch.setattr(store.backend, "replace", watched)


def test_prune_removes_a_half_written_version_once_it_is_old(store, monkeypatch):
    publish(store)
    store.backend.replace("m/7/model.json", b"left by another program", None)
    assert prune(store, "m", keep=5) == []
    monkeypatch.setattr(rollout, "ABANDONED_SECONDS", -5)
    assert prune(store, "m", keep=5) == [7]
    assert store.backend.get("m/7/model.json") is None
    assert publish(store).version == 8


def test_prune_spares_a_version_that_is_being_written(store, monkeypatch):
    def prune_meanwhile():
        if "://" not in store.location:
            backdate(Path(store.location, "m/1"))
        assert prune(Store(store.location), "m", keep=1) == []

    before_writing(monkeypatch, store, "manifest.json", prune_meanwhile)
    assert publish(store).promoted
    assert_whole(store)


def test_a_stalled_writer_whose_files_were_pruned_publishes_nothing(store, monkeypatch):
    def prune_twice():
        for _ in range(2):
            prune(Store(store.location), "m", keep=1)

    publish(store)
    monkeypatch.setattr(rollout, "ABANDONED_SECONDS", -5)
    before_writing(monkeypatch, store, "model.onnx", prune_twice)
    with pytest.raises(StoreUnavailable, match="pruned while"):
        add(store)
    assert store.versions("m") == [1]


def test_without_its_labels_a_model_waits_for_a_promotion(store):
    publish(store)
    publish(store, promote=False)
    if "://" in store.location:
        S3Store.from_url(store.location, client_options={"allow_http": True}).delete(
            "m/labels.json"
        )
    else:
        Path(store.location, "m/labels.json").unlink()
    for _ in range(2):
        assert "labels.json was lost" in publish(store).reasons[0]
    for action in (Store.manifest, rollout.rollback, lambda *model: prune(*model, keep=1)):
        with pytest.raises((NotFound, Refused), match="milliner promote m VERSION"):
            action(store, "m")
    promote(store, "m", 1)
    assert publish(store) == rollout.Published("m", 5, True, [])
