"""The answer for each window of a recording, which a caller may ask for beside the whole one's."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.predictions import WINDOWS
from milliner_models.spec.result import Field, declared_fields
from milliner_models.spec.schema import AnyInput, AnyOutput, AudioInput

# What a window has beside the model's fields: its times in seconds, and its share of the answer.
PLACE = ("start", "end", "weight")


@dataclass(frozen=True, kw_only=True, eq=False)
class WindowsField(Field):
    """A list of plain windows for each row. Their numbers differ, so a tensor holds JSON text."""

    output: AnyOutput

    def to_tensor(self, values: Array) -> Array:
        return np.array([json.dumps(windows, ensure_ascii=False) for windows in values], object)

    def json_schema(self) -> dict[str, Any]:
        properties: dict[str, Any] = {name: {"type": "number"} for name in PLACE}
        properties |= {field.name: field.json_schema() for field in declared_fields(self.output)}
        window = {"type": "object", "properties": properties, "required": [*properties]}
        return {"type": "array", "items": window}


def fields_with_windows(source: AnyInput, output: AnyOutput) -> list[Field]:
    """The declared fields, and the windows if it is a model of sound."""
    fields = declared_fields(output)
    if not isinstance(source, AudioInput):
        return fields
    windows = WindowsField(
        name=WINDOWS, key=WINDOWS, datatype="BYTES", on_request=True, output=output
    )
    return [*fields, windows]


def check_has_windows(name: str, source: AnyInput) -> None:
    if not isinstance(source, AudioInput):
        raise InvalidInput(f"{name} has no windows: only a model of sound has.", field=WINDOWS)
