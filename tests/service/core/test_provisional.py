"""Versions that answer from model.onnx until their kernels are loaded."""

import gc
import weakref

import pytest

from milliner_models.errors import DamagedModel, StoreUnavailable
from milliner_models.runtimes import described
from milliner_models.store import Store
from milliner_models.store.rollout import release
from milliner_service.codecs.v1 import codec as v1
from milliner_service.codecs.v2 import codec as v2
from milliner_service.core.catalog import Catalog
from milliner_service.core.model_version import LoadOptions
from milliner_service.recording.tally import Binning
from tests.support.ports import eventually
from tests.support.served import add_constant, mirror_of


@pytest.fixture
def catalog(store, tmp_path):
    """Its live version, 2, may start on ONNX."""
    other = Store(tmp_path / "other")
    made = other.manifest("one", add_constant(other, "one", 2, with_onnx=True))
    files = {file: other.read(made, file) for file in made.files}
    schema = {"input": made.input, "output": made.output}
    added = store.add("one", files, runtime="described", starts_on_onnx=True, **schema)
    release(store, added, promote=True)
    return Catalog(mirror_of(store), LoadOptions(1, 10, [v1.make_codec, v2.make_codec, Binning]))


def served(catalog, is_hurried=False):
    catalog.is_hurried = is_hurried
    catalog.follow(catalog.store.refresh(), wait=True)
    model = catalog.find("one", None, None)
    return model.version, model.is_provisional


def fail(monkeypatch, function, error):
    def failing(*arguments):
        raise error("It fails.")

    monkeypatch.setattr(described, function, failing)


def test_it_is_replaced_and_freed_without_the_collector(catalog):
    """A worker freezes what it has made by then, so a cycle would never be collected."""
    assert served(catalog, is_hurried=True) == (2, True)
    runtime = weakref.ref(catalog.find("one", None, None).runtime)
    gc.freeze()
    try:
        assert served(catalog) == (2, False) and runtime() is None
    finally:
        gc.unfreeze()


def test_it_goes_on_serving_through_a_passing_fault(catalog, monkeypatch):
    served(catalog, is_hurried=True)
    fail(monkeypatch, "load_description", StoreUnavailable)
    assert served(catalog) == (2, True)
    monkeypatch.undo()
    eventually(lambda: served(catalog) == (2, False))


def test_one_that_proves_damaged_gives_way_as_in_any_other_worker(catalog, monkeypatch):
    def load_description(store, manifest, plain=described.load_description):
        if manifest.version == 2:
            raise DamagedModel("It has an unknown step.")
        return plain(store, manifest)

    monkeypatch.setattr(described, "load_description", load_description)
    assert served(catalog, is_hurried=True) == (2, True)
    assert served(catalog) == (1, False)


def test_no_fault_of_onnxruntime_brings_back_an_older_version(catalog, monkeypatch):
    fail(monkeypatch, "onnx_engine", RuntimeError)
    assert served(catalog, is_hurried=True) == (2, False)
