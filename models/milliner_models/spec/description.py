"""The description that every trainer produces, and `model.json`, which is that description."""

from collections.abc import Iterator

import msgspec

from milliner_models.errors import require
from milliner_models.spec.arrays import Shape, encode_array
from milliner_models.spec.part import Part, Source, stages
from milliner_models.spec.result import declared_fields
from milliner_models.spec.schema import (
    AudioInput,
    Classification,
    Input,
    Output,
    TableInput,
    format_for,
)
from milliner_models.spec.step import Step

FORMAT = 2


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """A whole model. Making one checks it, so holding one means that it is safe to run."""

    # Raised to what the content needs, so that older releases go on reading all that they can.
    format: int = 1
    input: Input
    output: Output
    predictor: Step
    # At least one for each field that the output announces and the scores alone do not give.
    parts: tuple[Part, ...] = ()

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "format", max(self.format, format_for(self.input)))
        if isinstance(self.input, TableInput):
            _check_columns(self.input)
        if isinstance(self.input, AudioInput) and self.input.windowed:
            require(self.input.samples >= self.input.sample_rate / 10, "a window is under 0.1 s")
        texts = self.input.text_places if isinstance(self.input, TableInput) else ()
        require(self.predictor.text_places == texts, "the first step must read the text columns")
        if isinstance(self.output, Classification):
            _check_classes(self.output)
        shape, width = self.predictor.check(self.input.shape), self.output.width
        require(shape == (width,), f"the predictor gives {shape} values where {width} are needed")
        self._check_parts(shape)

    def walk(self) -> Iterator[Step]:
        """Every step, in the predictor and in the parts."""
        for step in (self.predictor, *(step for part in self.parts for step in part.steps())):
            yield from step.walk()

    def to_json(self) -> bytes:
        fields = msgspec.structs.asdict(self)
        if not self.parts:
            del fields["parts"]
        return msgspec.json.encode(fields, enc_hook=encode_array)

    def _check_parts(self, scores: Shape) -> None:
        announced = {f.name: f.shape for f in declared_fields(self.output) if f.from_part}
        given = {part.field for part in self.parts}
        require(given == set(announced), "its parts are not those that its output announces")
        if not self.parts:
            return
        shape = self.input.shape
        shapes = {Source(0): shape}
        for stage in stages(self.predictor, self.parts):
            if stage.shows_inner:
                shapes[Source(stage.after, inner=True)] = stage.steps[0].inner_shape(shape)
            for step in stage.steps:
                shape = step.check(shape)
            shapes[Source(stage.after)] = shape
        for part in self.parts:
            fits = part.check(shapes[part.source], scores) == announced[part.field]
            require(fits, f"the part for {part.field!r} gives values of another shape")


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
