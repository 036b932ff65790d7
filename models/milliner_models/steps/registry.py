"""The steps that `model.json` may name, and reading that file."""

import functools
import importlib
import pkgutil
from typing import Any

import msgspec

from milliner_models import steps
from milliner_models.errors import require
from milliner_models.spec.arrays import decode_array
from milliner_models.spec.description import FORMAT, Description
from milliner_models.spec.part import Part, StoredPart
from milliner_models.spec.step import Step, StoredStep
from milliner_models.spec.versioned import decode_versioned


@functools.cache
def step_types() -> dict[str, type[StoredStep]]:
    """Every step that a file may name, by its tag."""
    for module in pkgutil.iter_modules(steps.__path__):
        importlib.import_module(f"{steps.__name__}.{module.name}")
    return {str(step.__struct_config__.tag): step for step in StoredStep.__subclasses__()}


@functools.cache
def part_types() -> dict[str, type[StoredPart]]:
    step_types()  # which imports their modules
    return {str(part.__struct_config__.tag): part for part in StoredPart.__subclasses__()}


def read_description(text: bytes) -> Description:
    return decode_versioned(text, Description, FORMAT, "model.json", _decode_part)


def _decode_part(kind: Any, encoded: Any) -> object:
    if kind not in (Step, Part):
        return decode_array(encoded)
    key, known = ("step", step_types()) if kind is Step else ("part", part_types())
    tag = encoded.get(key) if isinstance(encoded, dict) else None
    require(isinstance(tag, str) and tag in known, f"this release has no {key} called {tag!r}")
    return msgspec.convert(encoded, known[str(tag)], dec_hook=_decode_part)
