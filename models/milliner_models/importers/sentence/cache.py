"""Keeps converted encoders beside the hub's downloads. No fault of the disk's is an error here."""

import contextlib
import hashlib
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

import msgspec

from milliner_models.importers.sentence.settings import Settings
from milliner_models.system.atomic_write import atomic_write

# The vectors' width, the tokenizer and the graph.
Converted: TypeAlias = tuple[int, str, bytes]

_MOST_BYTES = 500 << 20
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def cached(
    settings: Settings, files: Sequence[Path], convert: Callable[[], Converted]
) -> Converted:
    """An entry is named by all that it was made from, the code included."""
    from huggingface_hub import cached_assets_path

    try:
        entry = cached_assets_path("milliner", subfolder="encoders") / _name(settings, files)
    except (OSError, ValueError):  # ValueError: a file is in the folder's place
        return convert()
    with contextlib.suppress(OSError):
        stored = memoryview(entry.read_bytes())
        checksum, content = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
        if checksum == hashlib.sha256(content).digest():
            return msgspec.msgpack.decode(content, type=Converted)
    converted = convert()
    with contextlib.suppress(OSError):
        _write(entry, msgspec.msgpack.encode(converted))
    return converted


def _name(settings: Settings, files: Sequence[Path]) -> str:
    importers = Path(__file__).parents[1]
    code = sorted([*importers.glob("sentence/*.py"), *importers.glob("transformer/*.py")])
    code.append(importers.parent / "spec" / "onnx_graph.py")
    name = hashlib.sha256(repr(settings).encode())
    for path in [*files, *code]:
        with path.open("rb") as file:
            name.update(hashlib.file_digest(file, "sha256").digest())
    return name.hexdigest()


def _write(entry: Path, content: bytes) -> None:
    with atomic_write(entry) as draft, draft.open("wb") as file:
        file.writelines([hashlib.sha256(content).digest(), content])
    newest_first = sorted(entry.parent.iterdir(), key=lambda path: -path.stat().st_mtime)
    totals = itertools.accumulate(path.stat().st_size for path in newest_first)
    for path, total in zip(newest_first, totals, strict=True):
        if total > _MOST_BYTES:
            path.unlink()
