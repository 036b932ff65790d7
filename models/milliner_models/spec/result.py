"""The fields of a result, declared for each task. Every writer, reader and schema loops over them.

A field's values take three forms: an array in `Outputs`, as engines give it; a tensor, in the ONNX
file and the Open Inference Protocol; and plain lists, in a `:predict` reply and in `Predictions`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.batch import Outputs
from milliner_models.spec.schema import (
    AnyOutput,
    Classification,
    Features,
    Label,
    Multilabel,
    Regression,
    Target,
    TensorOutputs,
    Transcription,
)
from milliner_models.spec.tensors import DATATYPES, DTYPES, labels_of

PREDICTION = "prediction"
INTERVAL, ENDS = "interval", ("low", "high")
UNFAMILIARITY = "unfamiliarity"
PROBABILITY = "probability_"


@dataclass(frozen=True, kw_only=True, eq=False)
class Field:
    """Something that a model gives for each row. The defaults name the prediction itself."""

    # Its name in `Outputs` and as a tensor.
    name: str = PREDICTION
    # Its key in a `:predict` reply, which is also its attribute on `Predictions`.
    key: str = "predictions"
    # The tensor's datatype in the Open Inference Protocol, or None if it is never a tensor.
    datatype: str | None
    # The shape of one row's value.
    shape: Shape = ()
    # In a CSV file, each part of a row's value has a column that is named by `column` and the part.
    # With no `column`, `name` stands in.
    column: str | None = None
    parts: Sequence[Label] = ()
    # What a caller needs in order to read the values, and is the same for every row.
    constants: Mapping[str, object] = dataclass_field(default_factory=dict)
    # Whether a reply leaves it out unless the caller names it.
    on_request: bool = False
    # Whether a `Part` beside the predictor gives it.
    from_part: bool = False
    # The engines must agree on the scale of this size. None stands for the largest value.
    scale: float | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        """Its type in `Outputs`."""
        return DTYPES[self.datatype] if self.datatype else np.dtype(object)

    def to_tensor(self, values: Array) -> Array:
        return values

    def from_tensor(self, tensor: Array) -> Array:
        return tensor

    def to_plain(self, values: Array) -> list[Any]:
        plain: list[Any] = values.tolist()
        return plain

    def from_plain(self, plain: list[Any]) -> Array:
        return np.array(plain, self.dtype).reshape(-1, *self.shape)

    def tensor_to_plain(self, tensor: Array) -> list[Any]:
        return self.to_plain(self.from_tensor(tensor))

    def json_schema(self) -> dict[str, Any]:
        """Describes one row's plain value."""
        if self.datatype is None:
            return {}
        types = {"f": "number", "b": "boolean", "O": "string"}
        schema: dict[str, Any] = {"type": types.get(self.dtype.kind, "integer")}
        for _ in self.shape:
            schema = {"type": "array", "items": schema}
        return schema


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassField(Field):
    """One class for each row. Engines give its number, and callers get its label."""

    labels: Array

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64)

    def to_tensor(self, values: Array) -> Array:
        tensor: Array = self.labels[values]
        return tensor

    def from_tensor(self, tensor: Array) -> Array:
        return self.from_plain(tensor.tolist())

    def to_plain(self, values: Array) -> list[Any]:
        plain: list[Any] = self.labels[values].tolist()
        return plain

    def from_plain(self, plain: list[Any]) -> Array:
        numbers = self._numbers
        return np.array([numbers[label] for label in plain], np.int64)

    def tensor_to_plain(self, tensor: Array) -> list[Any]:
        return super().to_plain(tensor)

    def json_schema(self) -> dict[str, Any]:
        return {"enum": self.labels.tolist()}

    @cached_property
    def _numbers(self) -> dict[Label, int]:
        return {label: number for number, label in enumerate(self.labels.tolist())}


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassSetField(Field):
    """Any classes for each row. A tensor has a flag for each class; a plain value lists them."""

    labels: Sequence[str]

    def to_plain(self, values: Array) -> list[Any]:
        return [list(compress(self.labels, flags)) for flags in values.tolist()]

    def from_plain(self, plain: list[Any]) -> Array:
        return super().from_plain([[label in row for label in self.labels] for row in plain])

    def json_schema(self) -> dict[str, Any]:
        return {"type": "array", "items": {"enum": self.labels}}


def _classification(output: Classification) -> list[Field]:
    labels = labels_of(output)
    return [ClassField(datatype=DATATYPES[labels.dtype], labels=labels), _probabilities(output)]


def _multilabel(output: Multilabel) -> list[Field]:
    applying = ClassSetField(datatype="BOOL", shape=(output.width,), labels=output.classes)
    return [applying, _probabilities(output)]


def _probabilities(output: Classification | Multilabel) -> Field:
    return Field(
        name="probabilities",
        key="probabilities",
        datatype="FP32",
        shape=(output.width,),
        column=PROBABILITY,
        parts=output.classes,
        constants={"classes": output.classes},
        scale=1.0,
    )


def _regression(output: Regression) -> list[Field]:
    prediction = Field(datatype="FP64", scale=output.spread)
    if output.coverage is None:
        return [prediction]
    interval = Field(
        name=INTERVAL,
        key="intervals",
        datatype="FP64",
        shape=(2,),
        column="",
        parts=ENDS,
        constants={"coverage": output.coverage},
        from_part=True,
        scale=output.spread,
    )
    return [prediction, interval]


def _unfamiliarity(output: AnyOutput) -> list[Field]:
    """Replies have the warning in its place."""
    if not (tested := tested_inputs(output)):
        return []
    field = Field(
        name=UNFAMILIARITY,
        key=UNFAMILIARITY,
        datatype="FP32",
        shape=(len(tested),),
        column=f"{UNFAMILIARITY}_",
        parts=tested,
        on_request=True,
        from_part=True,
        # A narrow limit magnifies the rounding of float32 features, and only the side of 1 matters.
        scale=100.0,
    )
    return [field]


def tested_inputs(output: AnyOutput) -> tuple[str, ...]:
    """The names of the inputs that the model tests for being familiar."""
    return output.familiarity if isinstance(output, Target) else ()


def _features(output: Features) -> list[Field]:
    width = output.width
    return [Field(datatype="FP32", shape=(width,), column="feature_", parts=range(width))]


def _transcription(_: Transcription) -> list[Field]:
    return [Field(datatype="BYTES")]


def _imported(_: TensorOutputs) -> list[Field]:
    """A row's prediction holds its share of each of the tensors that the file declares."""
    return [Field(datatype=None)]


# A stored ONNX file or an older server has only the fields that its own schema tells of. So a new
# field is declared only where a new attribute of the task's struct says that the version has it.
FIELDS_BY_TASK: dict[type, Callable[[Any], list[Field]]] = {
    Classification: _classification,
    Multilabel: _multilabel,
    Regression: _regression,
    Features: _features,
    Transcription: _transcription,
    TensorOutputs: _imported,
}


def declared_fields(output: AnyOutput) -> list[Field]:
    """Every field that such a model can give, with the prediction first."""
    return FIELDS_BY_TASK[type(output)](output) + _unfamiliarity(output)


def reply_fields(output: AnyOutput, requested: Collection[str] = ()) -> list[Field]:
    """The fields that come by default, and those whose names are `requested`."""
    return [f for f in declared_fields(output) if not f.on_request or f.name in requested]


def plain_result(fields: Sequence[Field], outputs: Outputs) -> dict[str, Any]:
    """The fields and their constants, as `Predictions` holds them."""
    result: dict[str, Any] = {}
    for field in fields:
        if field.constants:
            result |= plain_constants(field)
        result[field.key] = field.to_plain(outputs[field.name])
    return result


def plain_constants(field: Field) -> dict[str, Any]:
    return {key: [*v] if isinstance(v, tuple) else v for key, v in field.constants.items()}
