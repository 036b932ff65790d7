"""What a manifest records so that a version can be made again."""

import hashlib
import os
import platform
from importlib.metadata import version
from pathlib import Path

import numpy as np

from milliner_training.core.examples import Examples

_LIBRARIES = ("milliner", "numpy", "numba", "onnx", "onnxruntime", "polars")


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def data_record(data: object, examples: Examples) -> dict[str, str | None]:
    """A file's name without its path, and its hash. A frame or a pipe is hashed as it was read."""
    if isinstance(data, str | os.PathLike) and (Path(data).is_file() or Path(data).is_dir()):
        return {"name": Path(data).resolve().name, "sha256": content_hash(Path(data))}
    digest = hashlib.sha256(np.ascontiguousarray(examples.X).data)
    digest.update(examples.y.tobytes())
    return {"name": None, "sha256": digest.hexdigest()}


def content_hash(path: Path) -> str:
    """A file's SHA-256, or for a folder one over its files' names and hashes."""
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for entry in sorted(path.iterdir()):
        if not entry.name.startswith(".") and (entry.is_file() or entry.is_dir()):
            digest.update(os.fsencode(f"{entry.name}\0{content_hash(entry)}"))
    return digest.hexdigest()
