"""A description -> a checked version in the store."""

from collections.abc import Mapping
from typing import Any

from milliner_models.engines.agreement import check_agreement
from milliner_models.engines.engine import faster_engine
from milliner_models.engines.onnx.export import to_onnx
from milliner_models.spec.arrays import Array
from milliner_models.spec.description import Description
from milliner_models.spec.schema import TableInput
from milliner_models.steps.registry import read_description
from milliner_models.store import Manifest, Store
from milliner_models.store.rollout import Published, release
from milliner_models.store.store import Content

# onnxruntime takes as long to open a larger file as numba does to start.
_QUICKLY_OPENED_BYTES = 20 << 20


def checked_files(description: Description, examples: Array) -> dict[str, bytes]:
    """`model.json` and `model.onnx`, once both have been read back and agree on the examples."""
    files = {"model.json": description.to_json(), "model.onnx": to_onnx(description)}
    check_agreement(read_description(files["model.json"]), files["model.onnx"], examples)
    return files


def add_description(
    store: Store,
    name: str,
    description: Description,
    examples: Array,
    *,
    extra_files: Mapping[str, Content] | None = None,
    rows: int | None = None,
    origin: Mapping[str, Any] | None = None,
) -> Manifest:
    """Store a checked version with no label."""
    files, engine = checked_files(description, examples), faster_engine(description)
    opens_soon = len(files["model.onnx"]) <= _QUICKLY_OPENED_BYTES
    return store.add(
        name,
        {**files, **(extra_files or {})},
        runtime="described",
        engine=engine,
        starts_on_onnx=opens_soon and isinstance(description.input, TableInput),
        input=description.input,
        output=description.output,
        rows=rows,
        origin=origin,
    )


def publish(
    store: Store,
    name: str,
    description: Description,
    examples: Array,
    *,
    rows: int | None = None,
    origin: Mapping[str, Any] | None = None,
    promote: bool = True,
) -> Published:
    manifest = add_description(store, name, description, examples, rows=rows, origin=origin)
    return release(store, manifest, promote=promote)
