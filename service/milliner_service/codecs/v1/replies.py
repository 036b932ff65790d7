"""A result -> the body of a reply to `:predict`."""

import math
from collections.abc import Sequence

import orjson

from milliner_models.spec.batch import Outputs
from milliner_models.spec.predictions import OBJECT_KEYS, TRANSCRIPTS, Notice
from milliner_models.spec.result import PREDICTION, Field
from milliner_service.codecs.json_writing import (
    VALUES_AT_ONCE,
    Body,
    Converted,
    body_of,
    write_json,
    write_large_json,
)

_OBJECT_KEYS = frozenset(OBJECT_KEYS)


class ReplyWriter:
    """All that is the same in every reply from one version is worked out once."""

    def __init__(self, name: str, version: int, fields: Sequence[Field]) -> None:
        self._template: dict[str, object] = {"model": name, "version": version}
        for field in fields:
            self._template |= {**field.constants, field.key: None}
        self._template["warnings"] = ()
        self._written: dict[str, object] = {
            key: orjson.Fragment(write_json(value)) for key, value in self._template.items()
        }
        # Further fields of numbers are written straight from their arrays, which is quicker, and
        # gives a float32 only the digits that it has.
        self._arrays = [f for f in fields[1:] if type(f) is Field and f.dtype.kind != "O"]
        self._lists = [field for field in fields if field not in self._arrays]
        # A field with no datatype may hold any amount.
        widths = (math.prod(f.shape) if f.datatype else VALUES_AT_ONCE + 1 for f in fields)
        self._few_rows = VALUES_AT_ONCE // sum(widths)

    def write(
        self, outputs: Outputs, warnings: Sequence[Notice], transcripts: list[str] | None = None
    ) -> Body:
        has_objects = not _OBJECT_KEYS.isdisjoint(outputs)
        is_large = has_objects or len(outputs[PREDICTION]) > self._few_rows
        content = (self._template if is_large else self._written).copy()
        for field in self._lists:
            rows = outputs[field.name]
            content[field.key] = (
                Converted(rows, field.to_plain) if is_large else field.to_plain(rows)
            )
        for field in self._arrays:
            content[field.key] = outputs[field.name]
        if transcripts is not None:
            content[TRANSCRIPTS] = transcripts
        if has_objects:
            content |= {k: outputs[k].tolist() for k in OBJECT_KEYS if k in outputs}
        if warnings:
            content["warnings"] = [
                {"row": warning.row, "field": warning.field, "code": warning.code}
                for warning in warnings
            ]
        return body_of(write_large_json(content)) if is_large else write_json(content)
