"""A result -> the body of a reply to `:predict`."""

from collections.abc import Sequence

from milliner_models.spec.batch import Outputs
from milliner_models.spec.predictions import Notice
from milliner_models.spec.result import Field
from milliner_service.codecs.json_writing import write_json


class ReplyWriter:
    """All that is the same in every reply from one version is worked out once."""

    def __init__(self, name: str, version: int, fields: Sequence[Field]) -> None:
        self._template: dict[str, object] = {"model": name, "version": version}
        for field in fields:
            self._template |= {**field.constants, field.key: None}
        self._template["warnings"] = ()
        # Further fields of numbers are written straight from their arrays, which is quicker, and
        # gives a float32 only the digits that it has.
        self._arrays = [f for f in fields[1:] if type(f) is Field and f.dtype.kind != "O"]
        self._lists = [field for field in fields if field not in self._arrays]

    def write(self, outputs: Outputs, warnings: Sequence[Notice]) -> bytes:
        content = self._template.copy()
        for field in self._lists:
            content[field.key] = field.to_plain(outputs[field.name])
        for field in self._arrays:
            content[field.key] = outputs[field.name]
        if warnings:
            content["warnings"] = [
                {"row": warning.row, "field": warning.field, "code": warning.code}
                for warning in warnings
            ]
        return write_json(content)
