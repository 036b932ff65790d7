"""The description that every trainer produces, and `model.json`, which is that description."""

import msgspec

from milliner_models.errors import require
from milliner_models.spec.arrays import encode_array
from milliner_models.spec.schema import Classification, Input, Output, TableInput, format_for
from milliner_models.spec.step import Step

FORMAT = 2


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """A whole model. Making one checks it, so holding one means that it is safe to run."""

    # Raised to what the content needs, so that older releases go on reading all that they can.
    format: int = 1
    input: Input
    output: Output
    predictor: Step

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "format", max(self.format, format_for(self.input)))
        if isinstance(self.input, TableInput):
            _check_columns(self.input)
        texts = self.input.text_places if isinstance(self.input, TableInput) else ()
        require(self.predictor.text_places == texts, "the first step must read the text columns")
        if isinstance(self.output, Classification):
            _check_classes(self.output)
        shape, width = self.predictor.check(self.input.shape), self.output.width
        require(shape == (width,), f"the predictor gives {shape} values where {width} are needed")

    def to_json(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=encode_array)


def _check_columns(table: TableInput) -> None:
    names = {column.name for column in table.columns}
    require(names and len(names) == len(table.columns), "columns must have distinct names")
    for column in table.columns:
        levels = set(column.categories) - {""}
        require(len(levels) == len(column.categories), f"{column.name!r} repeats a category")
        require(
            column.type == "category" or not column.levels, f"{column.name!r} is not a category"
        )


def _check_classes(output: Classification) -> None:
    count = len(output.classes)
    require(count and len(set(output.classes)) == count, "classes must be distinct")
    require(len(set(map(type, output.classes))) == 1, "classes must be of one type")
    require(output.positive is None or count == 2, "a positive class needs two classes")
    require(output.threshold is None or output.positive is not None, "no class is positive")
