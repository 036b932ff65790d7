"""The true answers that feedback gives: reading one, and how far a prediction was from it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from milliner_models.columns.category.grammar import CategoryCodes
from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.matching import as_category
from milliner_models.columns.number.column import NumberColumn
from milliner_models.errors import InvalidInput, listed
from milliner_models.spec.schema import (
    AnyOutput,
    Classification,
    Column,
    Features,
    Label,
    Multilabel,
    Regression,
    Transcription,
)
from milliner_models.spec.strings import well_formed

_LONGEST_TRANSCRIPT = 100_000
_LARGEST_AMOUNT = 1e38


def label_reader(name: str, output: AnyOutput) -> Callable[[Any], Any]:
    """It gives a label as a prediction would be written, or raises UnreadableCell."""
    match output:
        case Classification():
            return _class_reader(output.classes)
        case Multilabel():
            return partial(_read_classes, _class_reader(output.classes), output.classes)
        case Regression():
            return partial(_read_amount, NumberColumn(output.column or Column("", "number")))
        case Transcription():
            return _read_transcript
        case Features():
            raise InvalidInput(f"{name} is a backbone: it gives features, not answers to correct.")
    return _read_anything


def read_labels(name: str, output: AnyOutput, labels: Any, rows: int) -> list[Any]:
    read, found = label_reader(name, output), []
    if not isinstance(labels, list) or len(labels) != rows or not rows:
        given = f"It has {len(labels):,}" if isinstance(labels, list) else "It is no list"
        raise InvalidInput(
            f"`labels` must list the true answer for each of one or more rows. {given}, for "
            f"{rows:,}.",
            code="invalid_body",
            field="labels",
        )
    for row, label in enumerate(labels):
        try:
            found.append(read(label))
        except UnreadableCell as problem:
            message = f"Row {row}: the label {repr(label)[:60]} {problem}."
            raise InvalidInput(message, code="invalid_value", row=row, field="labels") from None
    return found


def error_of(output: AnyOutput, prediction: Any, label: Any) -> tuple[float, float]:
    """An error and its weight: 0 or 1, a distance, or the wrong ones among labels or words."""
    if isinstance(output, Multilabel):
        return len(set(prediction) ^ set(label)), output.width
    if isinstance(output, Transcription):
        from milliner_models.runtimes.speech.evaluation import edit_distance
        from milliner_models.runtimes.speech.spelling import words

        return edit_distance(words(label), words(prediction)), len(words(label))
    if isinstance(output, Regression):
        return (0, 0) if prediction is None else (abs(prediction - label), 1)
    if isinstance(output, Classification):
        return prediction != label, 1
    prediction, label = _single(prediction), _single(label)
    if is_amount(prediction) and isinstance(label, int | float):
        return abs(prediction - label), 1
    if isinstance(prediction, list) and all(isinstance(score, float) for score in prediction):
        # A score for each class, as networks give: the classes are numbered from 0.
        is_numbered = prediction and isinstance(label, int | float)
        prediction = prediction.index(max(prediction)) if is_numbered else None
    is_class = isinstance(prediction, str | int) and isinstance(label, str | int | float)
    return (as_category(prediction) != as_category(label), 1) if is_class else (0, 0)


def is_amount(prediction: Any) -> bool:
    """Of an imported file's."""
    return isinstance(_single(prediction), float)


def _single(answer: Any) -> Any:
    """An imported file's first output, which scikit-learn makes the class or the amount."""
    answer = next(iter(answer.values()), None) if isinstance(answer, dict) else answer
    return _single(answer[0]) if isinstance(answer, list) and len(answer) == 1 else answer


def _class_reader(classes: tuple[Label, ...]) -> Callable[[Any], Label]:
    codes = CategoryCodes([as_category(label) for label in classes])

    def read(label: Any) -> Label:
        if not isinstance(label, Label) or (code := codes.code(as_category(label))) < 0:
            raise UnreadableCell(f"is none of the classes: {listed([*map(repr, classes)], 12)}")
        return classes[code]

    return read


def _read_classes(read: Callable[[Any], Label], classes: tuple[str, ...], label: Any) -> list[str]:
    if not isinstance(label, list):
        raise UnreadableCell("is not a list of the labels that apply")
    applying = set(map(read, label))
    return [name for name in classes if name in applying]


def _read_amount(column: NumberColumn, label: Any) -> float:
    amount = column.parse_or_gap(label)
    if math.isnan(amount) or abs(amount) > _LARGEST_AMOUNT:
        raise UnreadableCell("is not a finite number")
    return amount


def _read_transcript(label: Any) -> str:
    if not isinstance(label, str) or len(label) > _LONGEST_TRANSCRIPT:
        raise UnreadableCell(f"is not a text of up to {_LONGEST_TRANSCRIPT:,} characters")
    return well_formed(label)


def _read_anything(label: Any) -> Any:
    if label is None:
        raise UnreadableCell("is no answer")
    return label
