"""The description that every trainer produces, and `model.json`, which is that description."""

from typing import Any, TypeVar

import msgspec

from milliner_models.arrays import decode_array, encode_array
from milliner_models.errors import DamagedModel, require
from milliner_models.schema import Classification, Input, Output, TableInput
from milliner_models.steps import step_types
from milliner_models.steps.base import Step

FORMAT = 1

T = TypeVar("T")


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """A whole model. Making one checks it, so holding one means that it is safe to run."""

    format: int = FORMAT
    input: Input
    output: Output
    predictor: Step

    def __post_init__(self) -> None:
        if isinstance(self.input, TableInput):
            _check_columns(self.input)
        if isinstance(self.output, Classification):
            _check_classes(self.output)
        shape, width = self.predictor.check(self.input.shape), self.output.width
        require(shape == (width,), f"the predictor gives {shape} values where {width} are needed")

    def to_json(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=encode_array)

    @staticmethod
    def from_json(text: bytes) -> "Description":
        return decode_versioned(text, Description, FORMAT, "model.json")


class _Versioned(msgspec.Struct):
    format: int


def decode_versioned(text: bytes, kind: type[T], newest: int, what: str) -> T:
    """Read one of our JSON files, looking at its `format` first so that a newer one is named."""
    try:
        found = msgspec.json.decode(text, type=_Versioned).format
        if found > newest:
            raise DamagedModel(
                f"{what} has format {found}, and this release reads up to {newest}. "
                "Upgrade Milliner.",
                code="newer_format",
            )
        return msgspec.json.decode(text, type=kind, dec_hook=_decode_part)
    except (msgspec.DecodeError, ValueError, ArithmeticError, RecursionError) as error:
        raise DamagedModel(f"{what} is not valid: {error}.") from error


def _decode_part(kind: Any, encoded: Any) -> object:
    if kind is not Step:
        return decode_array(encoded)
    steps = step_types()
    tag = encoded.get("step") if isinstance(encoded, dict) else None
    require(isinstance(tag, str) and tag in steps, f"this release has no step called {tag!r}")
    return msgspec.convert(encoded, steps[str(tag)], dec_hook=_decode_part)


def _check_columns(table: TableInput) -> None:
    names = {column.name for column in table.columns}
    require(names and len(names) == len(table.columns), "columns must have distinct names")
    for column in table.columns:
        levels = set(column.categories) - {""}
        require(len(levels) == len(column.categories), f"{column.name!r} repeats a category")
        require(column.type == "category" or not levels, f"{column.name!r} is not a category")


def _check_classes(output: Classification) -> None:
    count = len(output.classes)
    require(count and len(set(output.classes)) == count, "classes must be distinct")
    require(len(set(map(type, output.classes))) == 1, "classes must be of one type")
    require(output.positive is None or count == 2, "a positive class needs two classes")
    require(output.threshold is None or output.positive is not None, "no class is positive")
