"""A server follows the store, under load."""

import gc
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest

from milliner_models.store import rollout
from milliner_service.core.catalog import Catalog
from milliner_service.core.model_version import LoadOptions
from tests.support.ports import eventually
from tests.support.served import add_constant, mirror_of, post, steady_calls
from tests.support.server import serving


def version(server, name="one", **headers):
    return server.predict(name, [[1]], headers=headers).json().get("version")


def all_right(replies):
    """Version N of these models predicts N."""
    return replies and all(
        r and r[0] == 200 and r[1]["predictions"] == [r[1]["version"]] for r in replies
    )


def test_swaps_a_half_copied_version_and_an_absent_store_lose_nothing(store, metric):
    root = Path(store.location)
    with serving(store) as server, steady_calls(server, post()) as replies:
        for number in (2, 3):
            add_constant(store, "one", number)
            eventually(lambda number=number: version(server) == number)
        rollout.rollback(store, "one")
        eventually(lambda: version(server) == 2)

        file = root / "one" / str(add_constant(store, "one", 4, promote=False)) / "model.json"
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2])
        store.change_labels("one", lambda labels: labels.labels.update(live=4))
        eventually(lambda: server.events("version_broken"))
        status = eventually(
            lambda: (
                (s := server.get("/v1/models/one").json()["model_version_status"][0])["state"]
                == "END"
                and s
            )
        )
        assert "checksum" in status["status"]["error_message"] and version(server) == 2
        assert metric(server, "version_loaded", version="2") == 1
        file.write_bytes(whole)
        eventually(lambda: version(server) == 4)

        away = root.rename(root.with_name("away"))
        eventually(lambda: server.events("store_unreadable"))
        assert version(server) == 4 and server.get("/v2/health/ready").ok
        away.rename(root)
        add_constant(store, "new", 1)
        eventually(lambda: version(server, "new") == 1)
        shutil.rmtree(root / "new")
        eventually(lambda: server.predict("new", []).status_code == 404)
        assert len(server.events("version_broken")) == 1
    assert all_right(replies)


@pytest.fixture
def catalog(store):
    return Catalog(mirror_of(store), LoadOptions(threads=1, max_rows=10))


def refresh(catalog):
    catalog.follow(catalog.store.refresh(), wait=True)


def test_a_canary_takes_its_share_and_keeps_its_devices(store, catalog):
    add_constant(store, "one", 2, promote=False)
    tried = []
    for percent in (10, 30):
        rollout.promote(store, "one", 2, canary=percent)
        refresh(catalog)
        tried.append({n for n in range(2000) if catalog.find("one", None, b"%d" % n).version == 2})
        assert len(tried[-1]) / 20 == pytest.approx(percent, abs=3)
    assert tried[0] < tried[1]
    assert {catalog.find("one", None, None).version for _ in range(200)} == {1, 2}


def test_canaries_and_labels_over_http(store):
    add_constant(store, "one", 2, promote=False)
    rollout.promote(store, "one", 2, canary=50)
    rollout.promote(store, "one", 2, label="next")
    with serving(store, "--no-auth", workers=2) as server:

        def sides():
            return [
                version(server, **{"X-Device-Id": f"{n}", "Connection": "close"}) for n in range(20)
            ]

        assert sides() == sides() and set(sides()) == {1, 2}
        assert version(server, "one/labels/next", Via="1.1 proxy") == 2


def test_memory_threads_and_descriptors_level_off_over_a_hundred_swaps(store):
    def usage():
        process = Path(f"/proc/{server.workers()[0]}")
        counts = [len(list((process / part).iterdir())) for part in ("task", "fd")]
        return np.array([int((process / "statm").read_text().split()[1]) / 256, *counts])

    names, usages = [f"model-{n}" for n in range(10)], []
    with serving(store) as server:
        for number in range(1, 13):
            for name in names:
                add_constant(store, name, number, trees=300)
            eventually(lambda number=number: all(version(server, n) == number for n in names))
            usages.append(usage())
    # Megabytes, threads and descriptors. The last two vary with what is running at the moment.
    assert (usages[-1] - usages[1] <= [15, 6, 6]).all(), usages


def test_old_versions_are_let_go(store, catalog):
    served = weakref.WeakSet()
    for number in range(2, 12):
        add_constant(store, "one", number)
        refresh(catalog)
        assert catalog.find("one", None, None).version == number
        served |= {catalog.find("one", None, None), catalog.find("one", number - 1, None).load()}
    gc.collect()
    assert len(served) <= 3


def test_a_start_with_live_broken_serves_the_version_before(store, catalog):
    add_constant(store, "one", 2)
    Path(store.location, "one/2/model.json").unlink()
    refresh(catalog)
    assert catalog.ready and catalog.find("one", None, None).version == 1


def test_a_store_filled_again_is_read_again(store, catalog):
    refresh(catalog)
    shutil.rmtree(Path(store.location, "one"))
    add_constant(store, "one", 7)
    refresh(catalog)
    assert catalog.find("one", None, None).runtime.predict([[1]]).predictions == [7]


def test_readiness_needs_a_model_only_if_one_is_wanted(store, catalog):
    Path(store.location, "one/1/model.json").unlink()
    refresh(catalog)
    assert not catalog.ready
    shutil.rmtree(Path(store.location, "one"))
    refresh(catalog)
    assert catalog.ready
