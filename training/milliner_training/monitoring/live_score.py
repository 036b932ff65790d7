"""A version's score on feedback, and whether that is worse than another."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from milliner_models.errors import InvalidInput
from milliner_models.journal.examples import Example, contents_of
from milliner_models.journal.journal import Journal
from milliner_models.journal.labels import error_of, is_amount
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import (
    Input,
    Regression,
    SpeechInput,
    TableInput,
    Target,
    Tensors,
    Transcription,
)
from milliner_models.store import Manifest, Store
from milliner_models.system.cores import usable_cores
from milliner_training.core.metrics import (
    Estimate,
    Scores,
    as_fraction,
    mean_with_interval,
    predict_examples,
    row_losses,
    score,
)
from milliner_training.pipeline.corrections.reading import fitting, labels_of, read_lines

FEWEST_ROWS = 30
# Of the feedback that another version answered, a version is run on only the latest.
_MOST_ROWS_RUN, _MOST_FILES_RUN = 5000, 50
# A rise in an error must pass this many halves of its 95% interval, and this fraction of it.
_MARGINS, _LEAST_RISE = 1.4, 0.1
# No row counts for more than this many times the mean error at training.
_LARGEST_ERROR = 10
# Between classifiers that are nearly perfect, it must also be this much.
_LEAST_ERROR, _LEAST_LOG_LOSS = 0.01, 0.03


class Answered(NamedTuple):
    """Feedback with one version's answers in it, oldest first."""

    manifest: Manifest
    lines: list[Example]

    def among(self, ids: set[str | None]) -> "Answered":
        return self._replace(lines=[line for line in self.lines if line.id in ids])

    def errors(self) -> Array:
        """A term for each row, whose mean is the error that `error_name` names."""
        output = self.manifest.output
        pairs = [error_of(output, line.prediction, line.label) for line in self.lines]
        errors, weights = np.array(pairs, float).reshape(-1, 2).T
        mean = errors.sum() / (weights.sum() or 1)
        return np.asarray(
            mean + (errors - mean * weights) / (weights.mean() if weights.any() else 1)
        )

    @property
    def error_name(self) -> str:
        output = self.manifest.output
        if isinstance(output, Transcription):
            return "word_error_rate"
        is_imported_amount = not isinstance(output, Target) and is_amount(self.lines[0].prediction)
        return "mae" if isinstance(output, Regression) or is_imported_amount else "error_rate"

    def costs(self) -> Array:
        output = self.manifest.output
        if not isinstance(output, Target):
            return self.errors()
        return row_losses(self._scores(), labels_of(self.lines, output))

    def scores(self) -> Scores | None:
        output, rows = self.manifest.output, len(self.lines)
        if not rows:
            return None
        if isinstance(output, Target):
            metric = self.manifest.origin.get("options", {}).get("metric")
            return score(self._scores(), labels_of(self.lines, output), output, metric)
        error = mean_with_interval(self.errors())
        error = structs.replace(error, low=max(error.low, 0))
        if (name := self.error_name) == "error_rate":
            return Scores(rows, error, {"accuracy": as_fraction(1 - error.value, rows, None)})
        return Scores(rows, error, {name: error})

    def _scores(self) -> Array:
        return np.array([line.probabilities or [line.prediction] for line in self.lines])


def answered_by(
    store: Store, journal: Journal, manifest: Manifest, lines: Sequence[Example]
) -> Answered:
    """Without the rows that it has learned from, and those whose answers cannot be judged."""
    others = [line for line in lines if not line.is_of(manifest)]
    most = _MOST_ROWS_RUN if isinstance(manifest.input, TableInput | Tensors) else _MOST_FILES_RUN
    found = [line for line in lines if line.is_of(manifest)]
    if others:
        run = _run_described if manifest.runtime == "described" else _run_other
        found += run(store, journal, manifest, others[-most:])
    output = manifest.output
    if not isinstance(output, Transcription):
        found = [line for line in found if error_of(output, line.prediction, line.label)[1]]
    return Answered(manifest, sorted(found, key=lambda line: (line.time, str(line.id))))


def is_worse_than_training(answered: Answered, before: Scores) -> bool:
    if len(answered.lines) < FEWEST_ROWS or (now := answered.scores()) is None:
        return False
    if "mae" in now.metrics:
        # One huge error would widen the interval until no rise showed.
        errors = np.minimum(answered.errors(), _LARGEST_ERROR * before.metrics["mae"].high)
        return _has_risen(mean_with_interval(errors), before.metrics["mae"], 0)
    name = "accuracy" if "accuracy" in now.metrics else "label_accuracy"
    new, old = (_complement(scores.metrics[name]) for scores in (now, before))
    return _has_risen(new, old, _LEAST_ERROR) or _has_risen(now.cost, before.cost, _LEAST_LOG_LOSS)


def is_worse_on_the_same_rows(one: Answered, other: Answered) -> bool:
    if len(one.lines) < FEWEST_ROWS:
        return False
    own, others = one.costs(), other.costs()
    rise = mean_with_interval(own - others)
    return rise.value > max(_MARGINS * (rise.value - rise.low), _LEAST_RISE * float(others.mean()))


def _complement(share: Estimate) -> Estimate:
    return Estimate(1 - share.value, 1 - share.high, 1 - share.low)


def _has_risen(new: Estimate, old: Estimate, least: float) -> bool:
    margin = _MARGINS * math.hypot(new.value - new.low, old.high - old.value)
    return new.value - old.value > max(margin, _LEAST_RISE * old.value, least)


def _run_described(
    store: Store, journal: Journal, manifest: Manifest, lines: list[Example]
) -> list[Example]:
    from milliner_models.engines.engine import decide
    from milliner_models.runtimes.described import load_description
    from milliner_models.spec.result import declared_fields
    from milliner_training.pipeline.records.seen_rows import was_trained_on

    input, output = manifest.input, manifest.output
    if not (isinstance(input, Input) and isinstance(output, Target)):
        return []
    if not (lines := fitting(lines, input, output)):
        return []
    examples, lines = read_lines(journal, lines, input, output)
    if not lines or not len(rows := np.flatnonzero(~was_trained_on(store, manifest, examples.X))):
        return []
    predictor = load_description(store, manifest).predictor
    outputs = decide(predict_examples(predictor, examples.take(rows), usable_cores()), output)
    predictions = declared_fields(output)[0].to_plain(outputs.prediction)
    chances = (
        [None] * len(rows) if outputs.probabilities is None else outputs.probabilities.tolist()
    )
    return [
        structs.replace(lines[row], prediction=prediction, probabilities=probabilities)
        for row, prediction, probabilities in zip(rows, predictions, chances, strict=True)
    ]


def _run_other(
    store: Store, journal: Journal, manifest: Manifest, lines: list[Example]
) -> list[Example]:
    from milliner_models.runtimes.loader import load_runtime

    runtime, found = load_runtime(store, manifest, usable_cores()), []
    inputs: list[Any] = [line.instance for line in lines]
    if isinstance(manifest.input, SpeechInput):
        inputs = contents_of(journal, lines)
    for line, given in zip(lines, inputs, strict=True):
        with contextlib.suppress(InvalidInput):
            found.append(structs.replace(line, prediction=runtime.predict([given]).predictions[0]))
    return found
