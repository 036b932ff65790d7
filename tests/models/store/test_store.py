from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from milliner_models.errors import DamagedModel, InvalidInput, NotFound, Refused, StoreUnavailable
from milliner_models.spec.schema import Column, Spelling
from milliner_models.store import Store
from milliner_models.store.rollout import promote, prune, rollback
from tests.support.commands import fail, run, succeed
from tests.support.ports import free_port
from tests.support.tiny import COLOUR, SIZE, add, publish


def live(store):
    return store.manifest("m").version


def overwrite(store, key, change):
    before = store.backend.get(key)
    assert store.backend.replace(key, change(before), before)


def test_versions_count_up_and_the_newest_is_live(store):
    assert [publish(store, content=bytes([n])).version for n in range(3)] == [1, 2, 3]
    assert (store.names(), store.versions("m"), live(store)) == (["m"], [1, 2, 3], 3)
    assert store.read(store.manifest("m", 2), "model.json") == b"\x01"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"promote": False}, "--no-promote"),
        ({"columns": [SIZE]}, "removes the columns 'colour'"),
        ({"columns": [SIZE, COLOUR, Column("age", "number")]}, "adds the columns 'age'"),
        ({"columns": [COLOUR, SIZE]}, "another order"),
        ({"columns": [Column("size", "date"), COLOUR]}, "'size' is now a date"),
        ({"classes": ("b", "a")}, "its classes are 'b', 'a'"),
        ({"rows": 49}, "under half"),
    ],
)
def test_a_risky_version_is_stored_but_held(store, change, reason):
    publish(store)
    held = publish(store, **change)
    assert not held.promoted
    assert reason in held.reasons[0]
    assert (store.versions("m"), live(store)) == ([1, 2], 1)


def test_new_categories_and_optional_columns_break_nobody(store):
    publish(store)
    wider = [replace(SIZE, optional=True), replace(COLOUR, categories=("green",))]
    assert publish(store, columns=wider).promoted
    assert "no longer optional" in publish(store).reasons[0]


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        (Spelling(), Spelling(decimal=","), "decimal mark"),
        (Spelling(currency="$"), Spelling(currency="£"), "currency"),
        (Spelling(), Spelling(currency="£", thousands=True), None),
        (None, Spelling(percent=True), None),
    ],
)
def test_a_spelling_that_gives_cells_other_values_breaks_callers(store, before, after, change):
    publish(store, columns=[replace(SIZE, spelling=before)])
    reasons = publish(store, columns=[replace(SIZE, spelling=after)]).reasons
    assert f"another {change}" in reasons[0] if change else not reasons


def test_a_manifest_has_the_format_that_its_schema_needs(store):
    for spelling in (Spelling(), Spelling(decimal=",")):
        publish(store, columns=[replace(SIZE, spelling=spelling)])
    assert [store.manifest("m", version).format for version in (1, 2)] == [1, 2]


def test_classes_of_another_type_break_callers(store):
    publish(store, classes=(0, 1))
    assert not publish(store, classes=(False, True)).promoted


def test_a_breaking_version_needs_force_or_its_own_label(store):
    publish(store)
    publish(store, columns=[SIZE])
    with pytest.raises(Refused, match="--force"):
        promote(store, "m", 2)
    assert promote(store, "m", 2, label="next").labels == {"live": 1, "next": 2}
    promote(store, "m", 2, force=True)
    assert live(store) == 2


def test_rollback_steps_back_and_holds_until_a_promotion(store):
    for _ in range(3):
        publish(store)
    assert [rollback(store, "m").labels["live"] for _ in range(2)] == [2, 1]
    with pytest.raises(Refused, match="no earlier"):
        rollback(store, "m")
    assert "rollback" in publish(store).reasons[0]
    promote(store, "m", 4)
    assert publish(store).promoted


def test_rollback_ends_a_canary_first(store):
    publish(store)
    publish(store)
    publish(store, promote=False)
    assert promote(store, "m", 3, canary=10).canaries["live"].version == 3
    labels = rollback(store, "m")
    assert (labels.labels, labels.canaries) == ({"live": 2}, {})


def test_a_retrain_does_not_end_a_canary(store):
    publish(store)
    publish(store, promote=False)
    promote(store, "m", 2, canary=10)
    assert "canary" in publish(store).reasons[0]


def test_prune_spares_labels_and_rollback_targets_and_reuses_no_number(store):
    for _ in range(7):
        publish(store)
    promote(store, "m", 2, label="old-app")
    assert prune(store, "m", keep=1) == [1, 3]
    assert store.versions("m") == [2, 4, 5, 6, 7]
    assert store.backend.get("m/3/model.json") is None
    assert prune(store, "m", keep=1) == []
    with pytest.raises(NotFound):
        promote(store, "m", 3)
    store.backend.delete_folder(f"m/{add(store).version}")
    assert add(store).version == 9


def test_writers_at_once_never_share_a_number(store):
    def write(n):
        return n, publish(Store(store.location), content=bytes([n])).version

    with ThreadPoolExecutor(6) as pool:
        written = list(pool.map(write, range(12)))
    assert sorted(version for _, version in written) == list(range(1, 13))
    assert live(store) == 12
    for n, version in written:
        assert store.read(store.manifest("m", version), "model.onnx") == bytes([n])


def test_a_damaged_file_is_refused_and_cannot_be_promoted(store):
    publish(store)
    publish(store, promote=False)
    overwrite(store, "m/2/model.onnx", lambda content: content[:-1])
    with pytest.raises(DamagedModel, match=r"model\.onnx of m version 2 .* checksum"):
        promote(store, "m", 2)
    assert live(store) == 1


@pytest.mark.parametrize("key", ["m/1/manifest.json", "m/labels.json"])
def test_a_newer_format_is_refused_by_name(store, key):
    publish(store)
    overwrite(store, key, lambda text: text.replace(b'"format": 1', b'"format": 3'))
    with pytest.raises(DamagedModel, match=r"format 3.*Upgrade"):
        store.manifest("m")


@pytest.mark.parametrize("name", ["..", "../m", "a/b", "/etc", "", ".m", "m\n", "a\\b", "é", "m:x"])
def test_names_cannot_leave_the_store(tmp_path, name):
    store = Store(tmp_path / "store")
    for action in (add, Store.manifest, Store.versions, rollback):
        with pytest.raises(InvalidInput, match="not a valid model name"):
            action(store, name)
    assert list(tmp_path.iterdir()) == []


def test_a_store_that_is_down_is_named(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    with pytest.raises(StoreUnavailable, match="Cannot read the store at s3://down/x"):
        Store("s3://down/x").names()


def test_the_commands(store, tmp_path):
    at = ("--store", store.location)
    assert succeed("models", *at) == {"models": []}
    publish(store, name="churn", content=b"first")
    publish(store, name="churn", promote=False)
    assert "Did you mean 'churn'?" in fail("rollback", "chrun", *at)
    assert "Its versions: 1, 2" in fail("promote", "churn", 7, *at)
    assert succeed("promote", "churn", 2, "--canary", 5, *at)["canary"]["percent"] == 5
    assert "5% of live" in run("models", *at).out
    assert succeed("promote", "churn", 2, *at)["version"] == 2
    assert succeed("rollback", "churn", *at)["version"] == 1
    assert succeed("prune", "churn", "--keep", 1, *at)["kept"] == [1, 2]
    succeed("export", "churn", "-o", tmp_path / "out.onnx", *at)
    assert (tmp_path / "out.onnx").read_bytes() == b"first"
