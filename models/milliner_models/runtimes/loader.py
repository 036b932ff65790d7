"""A stored version -> its runtime. Each kind is imported only when a version needs it."""

from typing import Any, assert_never

from milliner_models.engines.engine import EngineName
from milliner_models.runtimes.runtime import Runtime
from milliner_models.store import Manifest, Store


def load_runtime(
    store: Store, manifest: Manifest, threads: int, engine: EngineName | None = None
) -> Runtime[Any]:
    """Reads and verifies the version's files. Only a described model has a choice of `engine`."""
    match manifest.runtime:
        case "described":
            from milliner_models.runtimes.described import load_model

            return load_model(store, manifest, engine, threads)
        case "onnx":
            from milliner_models.runtimes.imported import ImportedModel

            return ImportedModel(store, manifest, threads)
        case "speech":
            from milliner_models.runtimes.speech import load_speech

            return load_speech(store, manifest, threads)
        case unknown:
            assert_never(unknown)
