import pytest
from prometheus_client.parser import text_string_to_metric_families

from milliner_models.store import Store
from tests.support.served import add_constant


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    add_constant(store, "one", 1)
    return store


@pytest.fixture
def metric():
    """The sum of a metric's samples that have these labels, as Prometheus would parse them."""

    def total(server, name, headers=None, **labels):
        families = text_string_to_metric_families(server.get("/metrics", headers=headers).text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            sample.value
            for sample in samples
            if sample.name == f"milliner_{name}" and labels.items() <= sample.labels.items()
        )

    return total
