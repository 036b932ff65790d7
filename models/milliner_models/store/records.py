"""The store's JSON files. docs/store.md specifies them field by field."""

import hashlib
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from milliner_models.engines.engine import EngineName
from milliner_models.spec.schema import AnyInput, AnyOutput

# The newest formats. A manifest has the lowest that its schema allows.
MANIFEST_FORMAT = 2
LABELS_FORMAT = 1
ROOT_FORMAT = 1
LIVE = "live"

LABELS_FILE = "labels.json"
# Neither is a valid model name, so no model can take its place.
ROOT_FILE, KEYS_FILE = "_store.json", "_keys.json"


class File(Struct, frozen=True):
    sha256: str
    size: int

    @classmethod
    def of(cls, content: bytes) -> Self:
        return cls(hashlib.sha256(content).hexdigest(), len(content))


class Manifest(Struct, frozen=True, kw_only=True):
    """Written last, so a version exists once this does."""

    format: int = 1
    name: str
    version: int
    created: str
    runtime: Literal["described", "speech", "onnx"]
    # The faster engine. Where it is onnxruntime, loading need not read model.json to find out.
    engine: EngineName | None = None
    # Whether onnxruntime is the one that gives a new process its first answer sooner.
    starts_on_onnx: bool = False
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


class Mutable(Struct, kw_only=True):
    """A file that writers replace, through `updates.update`."""

    format: int = 1
    # The ids of the latest writes, oldest first.
    writes: list[str] = []


class Root(Mutable, kw_only=True):
    """What is known of the store as a whole. It is rewritten after every change to the store."""

    format: int = ROOT_FORMAT
    # Tells this store from another that is made in its place.
    id: str = ""
    # Outlives the keys' own file, so that losing that opens no server.
    has_had_keys: bool = False
    changes: int = 0


class Labels(Mutable, kw_only=True):
    """All that can change about a model, in one file so that a change is one conditional write."""

    format: int = LABELS_FORMAT
    labels: dict[str, int] = {}
    # For a label, another version that takes a share of its requests.
    canaries: dict[str, Canary] = {}
    # A version that is given live's requests too, and whose answers no caller sees.
    shadow: int | None = None
    # The versions that were live before, oldest first: where `rollback` goes.
    history: list[int] = []
    rolled_back: bool = False
    # The highest number given out, so that none is used twice.
    last_version: int = 0
    pruned: list[int] = []
    # The file was missing though the model had versions, and nothing has been made live since.
    lost: bool = False

    @property
    def in_use(self) -> set[int]:
        canaries = (canary.version for canary in self.canaries.values())
        return {*self.labels.values(), *canaries, *filter(None, [self.shadow])}


def encode(record: Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"
