"""Each change to a store on S3 is made exactly once, whatever becomes of its replies."""

import json

import pytest

from milliner_models.errors import StoreUnavailable, UncertainWrite
from milliner_models.store import Store, updates
from milliner_models.store.rollout import promote, rollback
from milliner_service.core.keys import create_key, digest, read_keys, revoke_key
from tests.support.commands import fail
from tests.support.tiny import add, publish

LABELS, KEYS = r"PUT .*/labels\.json", r"PUT .*/_keys\.json"


@pytest.fixture
def store(s3_proxy):
    store = Store(s3_proxy.location)
    for _ in range(3):
        publish(store)
    return store


def as_0_2_0(store, key):
    """A write by the release that knows nothing of `writes`."""
    before = store.backend.get(key)
    record = {field: value for field, value in json.loads(before).items() if field != "writes"}
    assert store.backend.replace(key, json.dumps(record).encode(), before)


@pytest.mark.parametrize("rivals", [0, 1])
def test_a_write_whose_reply_is_lost_is_known_for_ones_own(store, s3_proxy, rivals):
    def lose(pattern, rival):
        s3_proxy.lose_reply(pattern, lambda: rivals and rival())

    lose(LABELS, lambda: promote(store, "m", 1, label="old"))
    assert rollback(store, "m").labels["live"] == store.manifest("m").version == 2

    lose(LABELS, lambda: promote(store, "m", 1))
    promote(store, "m", 3)
    assert store.manifest("m").version == (1 if rivals else 3)

    lose(LABELS, lambda: add(store))
    s3_proxy.lose_reply(r"PUT .*/4/model\.onnx")
    s3_proxy.lose_reply(r"PUT .*/4/manifest\.json")
    assert add(store).version == 4 and store.labels("m").last_version == 4 + rivals

    lose(KEYS, lambda: create_key(store, "first"))
    secret = create_key(store, "app")[1]
    assert read_keys(store)[0].sha256 == digest(secret.encode())

    lose(KEYS, lambda: create_key(store, "second"))
    assert revoke_key(store, "app").name == "app"
    assert len(read_keys(store)) == 2 * rivals and s3_proxy.faults["lost"] == 7


def test_where_a_rival_hides_the_outcome_only_a_harmless_change_is_repeated(store, s3_proxy):
    s3_proxy.lose_reply(LABELS, lambda: as_0_2_0(store, "m/labels.json"))
    with pytest.raises(UncertainWrite, match="may or may not"):
        rollback(store, "m")
    assert store.manifest("m").version == 2

    s3_proxy.lose_reply(KEYS, lambda: as_0_2_0(store, "_keys.json"))
    key, _ = create_key(store, "app")
    assert read_keys(store) == [key]


def test_each_change_counts_once_over_a_bad_line(store, s3_proxy):
    def count(labels):
        labels.last_version += 1

    s3_proxy.chance = 0.06
    for _ in range(15):
        store.change_labels("m", count)
    s3_proxy.chance = 0
    assert store.labels("m").last_version == 3 + 15
    assert s3_proxy.faults.total() - s3_proxy.faults[None] > 5


def test_a_writer_that_always_loses_gives_up(tmp_path, monkeypatch):
    store = Store(tmp_path)
    monkeypatch.setattr(updates, "MAX_ATTEMPTS", 3)

    def change(labels):
        add(store)
        labels.rolled_back = True

    with pytest.raises(StoreUnavailable, match="3 times in a row"):
        store.change_labels("m", change)


@pytest.mark.parametrize("command", ["keys list", "keys create", "models", "rollback m"])
def test_a_missing_bucket_is_an_error(s3_proxy, command):
    store = s3_proxy.location.replace("s3://", "s3://no-")
    assert "the bucket does not exist" in fail(*command.split(), "--store", store)
