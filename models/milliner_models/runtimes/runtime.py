"""The interface that every kind of model offers once it is loaded."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

from milliner_models.explanations.background import no_background
from milliner_models.spec.answer_warnings import with_answer_warnings
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.predictions import OBJECT_KEYS, Notice, Predictions
from milliner_models.spec.result import PREDICTION, plain_result, reply_fields
from milliner_models.spec.schema import AnyInput, AnyOutput, Label
from milliner_models.system.garbage_collection import collector_paused

# For fewer rows, pausing the garbage collector costs more than it saves.
_MANY_ROWS = 100


class Decoded(Protocol):
    """A request's input, decoded into the form that a runtime takes, such as a `Batch`."""

    @property
    def warnings(self) -> Sequence[Notice]: ...


DecodedT = TypeVar("DecodedT", bound=Decoded)


class Runtime(ABC, Generic[DecodedT]):
    """What `milliner.load` returns, and what a server holds for a version.

    `input` and `output` are its schema. Any number of threads may call it at once.
    """

    def __init__(self, name: str, version: int | None, input: AnyInput, output: AnyOutput) -> None:
        self.name, self.version, self.input, self.output = name, version, input, output
        self._fields = reply_fields(output)

    @abstractmethod
    def infer(self, examples: DecodedT) -> Outputs:
        """Run the model on examples that are already decoded."""

    @abstractmethod
    def predict(self, rows: Any, /) -> Predictions:
        """Take examples in any form that the client takes, and answer as a server would."""

    def sample_batch(self) -> Batch | None:
        """Made-up rows with which to warm up and time the model, if it takes a `Batch`."""
        return None

    def explain(self, rows: Any, /, of: Label | None = None) -> Predictions:
        """As `predict`, with `explanations`: of the predicted class, unless `of` names another."""
        raise no_background(self.name, self.input)

    def explanations(self, examples: DecodedT, outputs: Outputs, of: Label | None = None) -> Array:
        """An `Explanation` for each of the examples, which were given these answers."""
        raise no_background(self.name, self.input)

    def _predictions(self, examples: DecodedT, outputs: Outputs | None = None) -> Predictions:
        outputs = outputs or self.infer(examples)
        if len(outputs[PREDICTION]) < _MANY_ROWS:
            result = plain_result(self._fields, outputs)
        else:
            with collector_paused():
                result = plain_result(self._fields, outputs)
        for key in OBJECT_KEYS:
            if key in outputs:
                result[key] = outputs[key].tolist()
        warnings = list(with_answer_warnings(examples.warnings, outputs, self.output))
        return Predictions(model=self.name, version=self.version, warnings=warnings, **result)
