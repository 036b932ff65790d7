"""Which of a table's columns, or of a row's keys, the inputs of an imported ONNX file take."""

import math
import re
from collections.abc import Sequence
from typing import Any

from milliner_models.columns.matching import Vocabulary, fold_name
from milliner_models.errors import InvalidInput, listed, suggestion
from milliner_models.inputs.fields import claims
from milliner_models.spec.schema import Tensors

# What exporters and their manuals call an input, as against the name of a column.
_PLACEHOLDER = re.compile(
    r"(l_)?x[\d_.:]*|(.*[\W_])?(in|inputs?|features?|data|args?|tensor)([\W_].*|\d*)|onnx::.*|\d+",
    re.IGNORECASE,
)
_PUNCTUATION = re.compile(r"\W")


class InputNames:
    """An input takes the columns that the file lists for it, or else the column of its name."""

    def __init__(self, inputs: Tensors) -> None:
        self._tensors = inputs.tensors
        self.columns = {tensor.name: tensor.columns or (tensor.name,) for tensor in inputs.tensors}
        self.wanted = list(dict.fromkeys(name for own in self.columns.values() for name in own))
        self._vocabulary = Vocabulary(self.wanted, names=True)

    def counts_by_order(self, names: Sequence[Any]) -> bool:
        """Whether the file names no column, so that its lone input takes all of a table's."""
        if len(self._tensors) != 1 or (tensor := self._tensors[0]).columns:
            return False
        if any(size > 1 for size in tensor.shape[1:]):
            # A frame may hold a whole row of the matrix in each cell of one column.
            return tensor.name not in names or len(names) >= math.prod(tensor.shape[1:])
        if self._claims([str(name) for name in names])[0]:
            return False
        return -1 in tensor.shape[1:] or bool(_PLACEHOLDER.fullmatch(tensor.name))

    def places(self, names: Sequence[Any], giver: str, row: int | None = None) -> dict[str, int]:
        """For each wanted column, its place among the `names` that `giver` has."""
        texts = [str(name)[:1000] for name in names]
        found = dict(zip(self.wanted, self._claims(texts), strict=True))
        for name, places in found.items():
            if len(places) > 1:
                spellings = " and as ".join(repr(texts[place]) for place in places[:2])
                message = f"{giver} gives {name!r} twice, as {spellings}."
                raise InvalidInput(message, code="duplicate_field", row=row, field=name)
            if not places:
                taken = {place for places in found.values() for place in places}
                spare = [text for place, text in enumerate(texts[:100]) if place not in taken]
                raise InvalidInput(
                    f"{giver} has no {name!r}.{suggestion(name, spare)} The model takes "
                    f"{listed([*map(repr, self.wanted)], 12)}, by name.",
                    code="missing_field",
                    row=row,
                    field=name,
                )
        return {name: places[0] for name, places in found.items()}

    def _claims(self, names: list[str]) -> list[list[int]]:
        """Exporters put `_` for punctuation, so `Age__y_` takes `Age (y)` if none is nearer."""
        found = claims(names, self._vocabulary)
        if all(found):
            return found
        taken = {place for places in found for place in places}
        renamed: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            if place not in taken:
                renamed.setdefault(_words(name), []).append(place)
        pairs = zip(self.wanted, found, strict=True)
        return [places or renamed.pop(_words(name), []) for name, places in pairs]


def _words(name: str) -> str:
    return fold_name(_PUNCTUATION.sub("_", name))
