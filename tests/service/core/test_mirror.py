"""What a server keeps when its store loses something, and what following a bucket costs."""

import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from milliner_models.errors import StoreUnavailable
from milliner_models.store import Store, bucket, rollout
from milliner_service.core import mirror
from milliner_service.core.catalog import Catalog
from milliner_service.core.keys import create_key, revoke_key
from milliner_service.core.model_version import LoadOptions
from milliner_service.errors import Unavailable
from tests.support.ports import eventually
from tests.support.s3 import monthly_dollars
from tests.support.served import add_constant, post, steady_calls
from tests.support.server import serving


class Worker:
    """Workers that are given the same folder belong to one server."""

    def __init__(self, store, folder):
        self.mirror = mirror.Mirror(store.location, folder / "copy", since=1)
        self.catalog = Catalog(self.mirror, LoadOptions(threads=1, max_rows=10))
        self.poll()

    def poll(self):
        self.catalog.follow(self.mirror.refresh(), wait=True)
        return self

    @property
    def live(self):
        return {name: model.labels.get("live") for name, model in self.catalog.models.items()}

    @property
    def faults(self):
        return {fault.code for fault in self.mirror.snapshot.faults.values()}

    @property
    def keys(self):
        return [key.name for key in self.mirror.snapshot.keys or ()]


def unmount(store):
    root = Path(store.location)
    away = root.rename(root.with_name("away"))
    root.mkdir()
    return lambda: shutil.rmtree(root) or away.rename(root)


def test_an_unmount_and_a_restart_during_it_lose_no_request(store, metric):
    secret = create_key(store, "app", scopes=("predict", "metrics"), rate=0)[1]
    bearer = {"Authorization": f"Bearer {secret}"}
    request = post(b'{"instances":[[1]]}', f"Authorization: Bearer {secret}")
    with serving(store) as server, steady_calls(server, request, clients=1) as replies:
        mount, old = unmount(store), server.workers()
        eventually(lambda: server.events("store_unreadable"))
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: (now := server.workers()) and old[0] not in now, 200)

        assert server.predict("one", [[1]], headers=bearer).ok
        assert server.predict("one", [[1]]).status_code == 401
        assert server.get("/v2/health/ready").json()["faults"] == ["store_gone"]
        assert metric(server, "store_fault", bearer, code="store_gone") == 1
        mount()
        eventually(lambda: server.events("store_readable"))
        assert server.get("/v2/health/ready").json() == {"live": True, "ready": True}
    assert {reply and reply[0] for reply in replies} == {200}


@pytest.mark.parametrize(
    ("file", "content", "fault"),
    [
        ("one/labels.json", None, "labels_lost"),
        ("one/labels.json", "", "damaged_model"),
        ("_keys.json", None, "keys_lost"),
        ("_keys.json", "{", "damaged_model"),
    ],
)
def test_old_and_new_workers_serve_on_without_a_file(store, tmp_path, file, content, fault):
    create_key(store, "app")
    add_constant(store, "one", 2, promote=False)
    old, path = Worker(store, tmp_path), Path(store.location, file)
    whole = path.read_bytes()
    path.unlink() if content is None else path.write_text(content)
    for worker in (old.poll(), Worker(store, tmp_path).poll()):
        assert (worker.live, worker.keys, worker.faults) == ({"one": 1}, ["app"], {fault})
    path.write_bytes(whole)
    assert not old.poll().faults


def test_with_labels_lost_nothing_goes_live_until_it_is_promoted(store, tmp_path):
    running = Worker(store, tmp_path)
    Path(store.location, "one/labels.json").unlink()
    add_constant(store, "one", 2)
    assert running.poll().live == {"one": 1} and running.faults == {"labels_lost"}
    restarted = Worker(store, tmp_path / "other")
    assert not restarted.catalog.ready
    with pytest.raises(Unavailable, match="milliner promote one"):
        restarted.catalog.find("one", None, None)
    rollout.promote(store, "one", 2)
    for worker in (running.poll(), restarted.poll()):
        assert worker.live == {"one": 2} and not worker.faults


@pytest.mark.parametrize(("has_keys", "fault"), [(True, "store_gone"), (False, "model_gone")])
def test_a_training_into_the_bare_mount_point_drops_nothing(store, tmp_path, has_keys, fault):
    if has_keys:
        create_key(store, "app")
    worker, mount = Worker(store, tmp_path), unmount(store)
    add_constant(store, "other", 1)
    assert worker.poll().poll().live["one"] == 1 and worker.faults == {fault}
    mount()
    add_constant(store, "one", 2)
    assert worker.poll().live["one"] == 2


def test_in_an_outage_a_version_is_served_if_it_was_and_is_never_said_not_to_exist(store, tmp_path):
    for number in (2, 3):
        add_constant(store, "one", number, promote=False)
    old = Worker(store, tmp_path)
    old.catalog.find("one", 2, None).load()
    unmount(store)
    old.poll()
    new = Worker(store, tmp_path).catalog
    assert new.find("one", 2, None).load().runtime.predict([[1]]).predictions == [2]
    with pytest.raises(StoreUnavailable):
        new.find("one", 3, None)


def test_models_can_be_removed_down_to_the_last_and_leave_the_copy(store, tmp_path):
    add_constant(store, "two", 1)
    worker = Worker(store, tmp_path)
    add_constant(store, "one", 2)
    shutil.rmtree(Path(store.location, "two"))
    assert worker.poll().live == {"one": 2}
    assert [path.parts[-3:-1] for path in tmp_path.glob("copy/*/*/*/*")] == [("one", "2")]
    shutil.rmtree(Path(store.location, "one"))
    assert not worker.poll().live and not worker.faults


def test_a_copy_that_cannot_be_written_costs_only_the_copy(store, tmp_path):
    (tmp_path / "copy").write_text("not a folder")
    worker = Worker(store, tmp_path)
    add_constant(store, "one", 2)
    assert worker.poll().live == {"one": 2}


@pytest.fixture
def wait(monkeypatch):
    """Lets the workers poll through some seconds of a clock that takes no time."""
    clock = SimpleNamespace(now=time.time(), time=lambda: clock.now)
    monkeypatch.setattr(mirror, "time", clock)

    def run(workers, seconds):
        for worker in workers * round(seconds / mirror.POLL_SECONDS):
            clock.now += mirror.POLL_SECONDS / len(workers)
            worker.poll()

    return run


@pytest.mark.parametrize(("models", "count", "page"), [(3, 1, 1000), (12, 4, 1000), (4, 2, 7)])
def test_an_idle_server_costs_under_two_dollars_a_month(
    s3_proxy, tmp_path, wait, monkeypatch, models, count, page
):
    monkeypatch.setattr(bucket, "_PAGE", page)
    store = Store(s3_proxy.location)
    create_key(store, "app")
    for number in range(models):
        add_constant(store, f"m{number}", 1)
    # Neither a broken version, nor one that was asked for by number, nor a stranger's folder.
    for number in (2, 3):
        add_constant(store, "m0", number, promote=False)
    store.backend.delete_folder("m0/3")
    store.change_labels("m0", lambda labels: labels.labels.update(live=3))
    store.backend.replace("data/rows.csv", b"1", None)
    workers = [Worker(store, tmp_path) for _ in range(count)]
    workers[0].catalog.find("m0", 2, None).load()

    s3_proxy.requests.clear()
    wait(workers, 90)
    assert 1 < monthly_dollars(s3_proxy.requests, 90) < 2

    add_constant(store, "m1", 2)
    revoke_key(store, "app")
    wait(workers, 2)
    assert all(worker.live["m1"] == 2 and not worker.keys for worker in workers)


def test_changes_that_nobody_announces_are_found(s3_proxy, tmp_path, wait, monkeypatch):
    """As release 0.2.0 or `aws s3 sync` makes them, or a writer that dies half way."""
    store = Store(s3_proxy.location)
    create_key(store, "app")
    for name in ("changed", "removed"):
        add_constant(store, name, 1)
    worker = Worker(store, tmp_path)
    monkeypatch.setattr(store, "announce", lambda: None)
    add_constant(store, "changed", 2)
    add_constant(store, "added", 1)
    store.backend.delete_folder("removed")
    revoke_key(store, "app")
    wait([worker], mirror.LISTING_SECONDS + 2)
    assert (worker.live, worker.keys, worker.faults) == ({"changed": 2, "added": 1}, [], set())

    s3_proxy.requests.clear()
    assert Worker(store, tmp_path).live == worker.live and not s3_proxy.requests
