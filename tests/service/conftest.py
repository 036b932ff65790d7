import pytest

from milliner_models.store import Store
from tests.support.served import add_constant


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    add_constant(store, "one", 1)
    return store
