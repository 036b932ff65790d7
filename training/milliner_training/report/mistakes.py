"""The test examples that a model gets wrong, as a person would read them."""

import base64
import io
from typing import NamedTuple

import numpy as np

from milliner_models.columns.registry import type_of
from milliner_models.engines.engine import decide
from milliner_models.inputs.media.wav_writing import encode_wav
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import (
    AudioInput,
    Classification,
    ImageInput,
    Multilabel,
    Regression,
    Target,
)
from milliner_training.core.examples import Examples
from milliner_training.pipeline.trained import Trained
from milliner_training.report.wording import label, number

_WORST, _MOST_NAMED = 10, 1000
_LONGEST_SHOWN = 600


class Mistake(NamedTuple):
    # Its file, or its line.
    name: str
    actual: str
    predicted: str
    # A table's cells, or one `data:` address of a picture or a recording. Only the worst have any.
    cells: list[str]


class ClassScore(NamedTuple):
    name: str
    examples: int
    precision: float | None
    recall: float | None


def worst_mistakes(trained: Trained, columns: list[int]) -> list[Mistake]:
    test, scores, output = trained.test, trained.test_predictions, trained.dataset.output
    predicted = decide(scores, output).prediction
    wrong = np.flatnonzero((predicted != test.y).reshape(len(test), -1).any(axis=1))
    # Nearly every number is a little wrong.
    most = _WORST if test.task == "regression" else _MOST_NAMED
    worst = wrong[np.argsort(-trained.test_losses[wrong], kind="stable")[:most]]
    return [
        Mistake(
            trained.test_name(row),
            _answer(test.y[row], output),
            _answer(predicted[row], output)
            + (f" ({scores[row, predicted[row]]:.0%})" if test.task == "classification" else ""),
            _cells(test.take(slice(row, row + 1)), trained, columns) if rank < _WORST else [],
        )
        for rank, row in enumerate(worst.tolist())
    ]


def confusion(trained: Trained) -> Array:
    """Counts of test examples, by actual class and then by predicted class."""
    width = trained.test.outputs
    predicted = decide(trained.test_predictions, trained.dataset.output).prediction
    cells = trained.test.y.astype(np.int64) * width + predicted
    return np.bincount(cells, minlength=width * width).reshape(width, width)


def class_scores(
    examples: Examples, scores: Array, output: Classification | Multilabel
) -> list[ClassScore]:
    actual, names = examples.y, [label(name) for name in output.classes]
    flagged = decide(scores, output).prediction
    if examples.task == "multilabel":
        counts = [marks.sum(axis=0) for marks in (actual, flagged, flagged & (actual > 0))]
    else:
        parts = (actual, flagged, actual[actual == flagged])
        counts = [np.bincount(part, minlength=len(names)) for part in parts]
    return [
        ClassScore(name, int(real), hits / said if said else None, hits / real if real else None)
        for name, real, said, hits in zip(names, *counts, strict=True)
    ]


def _answer(value: Array, output: Target) -> str:
    if isinstance(output, Regression):
        return number(float(value))
    if isinstance(output, Multilabel):
        return ", ".join(output.classes[place] for place in np.flatnonzero(value)) or "none"
    return label(output.classes[int(value)])


def _cells(example: Examples, trained: Trained, columns: list[int]) -> list[str]:
    source, x = trained.dataset.input, example.values[0]
    if isinstance(source, ImageInput):
        return [_picture(x)]
    if isinstance(source, AudioInput):
        return [_recording(x, source.sample_rate)]
    texts = (
        {}
        if example.texts is None
        else dict(zip(source.text_places, example.texts[0], strict=True))
    )

    def shown(at: int) -> str:
        if at in texts:
            return f"{texts[at][:_LONGEST_SHOWN]}{'…' if texts[at][_LONGEST_SHOWN:] else ''}"
        return "" if np.isnan(x[at]) else type_of(source.columns[at]).show(x[at])

    return list(map(shown, columns))


def _picture(pixels: Array) -> str:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG")
    return _data_address("image/png", file.getvalue())


def _recording(samples: Array, rate: int) -> str:
    return _data_address("audio/wav", encode_wav(samples.clip(-1, 1), rate))


def _data_address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
