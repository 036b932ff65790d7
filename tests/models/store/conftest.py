import uuid

import pytest

from milliner_models.store import Store
from tests.support.s3 import BUCKET


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path, monkeypatch):
    """Every rule of the store holds in both places."""
    if request.param == "folder":
        return Store(tmp_path / "store")
    for key, value in request.getfixturevalue("s3").environment.items():
        monkeypatch.setenv(key, value)
    return Store(f"s3://{BUCKET}/{uuid.uuid4().hex}/store")
