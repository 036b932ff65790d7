"""The store's two JSON files. docs/store.md specifies them field by field."""

from typing import Any, Literal

from msgspec import Struct

from milliner_models.engines.engine import EngineName
from milliner_models.spec.schema import AnyInput, AnyOutput

# The newest formats. A manifest has the lowest that its schema allows.
MANIFEST_FORMAT = 2
LABELS_FORMAT = 1
LIVE = "live"


class File(Struct, frozen=True):
    sha256: str
    size: int


class Manifest(Struct, frozen=True, kw_only=True):
    """Written last, so a version exists once this does."""

    format: int = 1
    name: str
    version: int
    created: str
    runtime: Literal["described", "speech", "onnx"]
    # The faster engine. Where it is onnxruntime, loading need not read model.json to find out.
    engine: EngineName | None = None
    input: AnyInput
    output: AnyOutput
    files: dict[str, File]
    # The number of examples that it learned from, if it was trained here.
    rows: int | None = None
    # Where it came from: data hash, settings, seed, library versions, scores.
    origin: dict[str, Any] = {}


class Canary(Struct, frozen=True):
    version: int
    percent: float


class Labels(Struct, kw_only=True):
    """All that can change about a model, in one file so that a change is one conditional write."""

    format: int = LABELS_FORMAT
    labels: dict[str, int] = {}
    # For a label, another version that takes a share of its requests.
    canaries: dict[str, Canary] = {}
    # The versions that were live before, oldest first: where `rollback` goes.
    history: list[int] = []
    rolled_back: bool = False
    # The highest number given out, so that none is used twice.
    last_version: int = 0
    pruned: list[int] = []

    @property
    def in_use(self) -> set[int]:
        return {*self.labels.values(), *(canary.version for canary in self.canaries.values())}
