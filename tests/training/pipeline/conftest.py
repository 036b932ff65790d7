import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    """So that the default store is a new one."""
    monkeypatch.chdir(tmp_path)
