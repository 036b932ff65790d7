"""The keys that Compose's trainer makes, as the store changes under the same volume of keys."""

import shutil
import subprocess
import sys

import pytest

from milliner_models.store import Store
from milliner_service.core.keys import create_key, digest, read_keys, revoke_key
from tests.support.needs import ROOT

NAMES = ("app", "metrics")


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts on a store, and gives the names of the files whose keys that store accepts."""
    for name in NAMES:
        (tmp_path / name).mkdir()

    def start(store):
        monkeypatch.setenv("MILLINER_STORE", store.location)
        subprocess.run([sys.executable, ROOT / "deploy/first_keys.py", tmp_path], check=True)
        accepted = {key.sha256 for key in read_keys(store)}
        files = sorted(tmp_path.glob("*/key"))
        return tuple(f.parent.name for f in files if digest(f.read_bytes().strip()) in accepted)

    return start


def test_each_store_gets_keys_once_and_again_only_if_it_is_emptied(start, tmp_path):
    first, second = Store(tmp_path / "first"), Store(tmp_path / "second")
    create_key(second, "ios")
    assert start(first) == start(second) == NAMES
    revoke_key(first, "metrics")
    assert start(first) == ("app",)
    shutil.rmtree(first.location)
    assert start(first) == NAMES


def test_the_keys_of_the_last_release_stay_even_in_a_copy_of_the_store(start, tmp_path):
    store = Store(tmp_path / "store")
    for name in NAMES:
        (tmp_path / name / "key").write_text(create_key(store, name)[1] + "\n")
    before = read_keys(store)
    assert start(store) == NAMES
    copy = Store(shutil.copytree(store.location, tmp_path / "copy"))
    assert start(copy) == NAMES
    assert read_keys(store) == read_keys(copy) == before
