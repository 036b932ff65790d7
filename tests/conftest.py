import os
import uuid

import pytest
from hypothesis import HealthCheck, settings
from prometheus_client.parser import text_string_to_metric_families

from tests.support.flaky import flaky_proxy
from tests.support.s3 import BUCKET, S3Server

os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("MILLINER_STORE", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3_proxy(s3, monkeypatch):
    """A proxy through which this process reaches S3, with the `location` of a new store."""
    with flaky_proxy(s3.port, chance=0) as proxy:
        for key, value in (s3.environment | {"AWS_ENDPOINT_URL": proxy.url}).items():
            monkeypatch.setenv(key, value)
        proxy.location = f"s3://{BUCKET}/{uuid.uuid4().hex}"
        yield proxy


@pytest.fixture
def metric():
    """The sum of a metric's samples that have these labels, as Prometheus would parse them."""

    def total(server, name, /, headers=None, **labels):
        families = text_string_to_metric_families(server.get("/metrics", headers=headers).text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            sample.value
            for sample in samples
            if sample.name == f"milliner_{name}" and labels.items() <= sample.labels.items()
        )

    return total
