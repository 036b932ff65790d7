"""The cells in which a server counts a version's traffic, with training's own counts."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import structs

from milliner_models.columns.matching import name_words
from milliner_models.columns.number.durations import TIME_OF_DAY
from milliner_models.engines.engine import decide
from milliner_models.journal.histograms import Histogram, edges_for
from milliner_models.journal.profile import (
    MOST_LEVELS,
    Profile,
    Signal,
    answer_values,
    blank_signals,
)
from milliner_models.spec.arrays import Array
from milliner_models.spec.row_blocks import values_of
from milliner_models.spec.schema import Column
from milliner_models.spec.step import Step
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.metrics import predict_scores
from milliner_training.core.sampling import sample, sample_rows
from milliner_training.pipeline.trained import Trained

_MOST_CELLS, _FEWEST_ROWS, _MOST_ANSWERS = 200_000, 2000, 20_000
# So many corrections show what traffic has become, which is then no longer drift.
_ENOUGH_CORRECTIONS, _MOST_CORRECTIONS = 200, 2000
# A name that ends in a part of a date, unless that is a rate's: `arrival_month`, not `per_month`.
_CALENDAR = re.compile(
    r"(?<!\bper )(?<!\ba )(?<!\blast )\b(?:(year)|season|quarter|month|week|(?:week ?)?day|dow"
    r"|weekend|hour|(?:day|week) ?of ?(?:week|month|year))$"
)


def record_profile(trained: Trained, predictor: Step, threads: int) -> Profile:
    dataset, table = trained.dataset, trained.table
    blanks, examples = blank_signals(dataset.input, dataset.output), dataset.examples
    tested = sample_rows(np.arange(len(trained.test)), _MOST_ANSWERS)
    scores, signals = [trained.test_predictions[tested]], []
    if table:
        examples = sample(examples, max(_MOST_CELLS // len(table.columns), _FEWEST_ROWS))
        parts = [examples.X]
        if len(corrections := dataset.correction_rows) >= _ENOUGH_CORRECTIONS:
            parts.append(dataset.examples.X[corrections[-_MOST_CORRECTIONS:]])
            scores.append(predict_scores(predictor, parts[-1], threads))
        ordered = [np.sort(values_of(part).T) for part in parts]
        for place, column in enumerate(table.columns):
            signal = structs.replace(blanks[place], calendar=calendar_of(column, dataset))
            values = [each[place] for each in ordered]
            is_hidden = place in dataset.hidden
            signals.append(signal if is_hidden else _fitted(signal, values, column.levels))

    answers = [answer_values(dataset.output, decide(each, dataset.output)) for each in scores]
    for signal, *found in zip(blanks[len(signals) :], *answers, strict=False):
        values = [np.sort(each.astype(np.float64)) for each in found]
        is_classes = signal.codes is not None and examples.task == "classification"
        signals.append(_fitted(signal, values, examples.outputs * is_classes))
    for signal in blanks[len(signals) :]:
        flagged = round((trained.familiarity.share or 0) * len(tested))
        references = [[flagged, len(tested) - flagged, 0]] * (signal.kind == "unfamiliar")
        signals.append(structs.replace(signal, references=references))
    return Profile(signals=signals, rows_a_subject=_rows_a_subject(examples))


def _fitted(signal: Signal, ordered: Sequence[Array], levels: int) -> Signal:
    first = ordered[0]
    if levels > MOST_LEVELS:
        counts = np.bincount(first[~np.isnan(first)].astype(np.intp), minlength=levels)
        # The last may be the level of all that are not listed.
        commonest = np.argsort(-counts[:-1], kind="stable")[: MOST_LEVELS - 1]
        signal = structs.replace(signal, codes=[*sorted(commonest.tolist()), levels - 1])
    elif signal.codes is None and not signal.edges:
        signal = structs.replace(signal, edges=edges_for(first))
    histogram = Histogram(signal, first.dtype)
    return structs.replace(signal, references=[histogram.count(each).tolist() for each in ordered])


def calendar_of(column: Column, dataset: Dataset) -> Literal["cycle", "onwards"] | None:
    match = _CALENDAR.search(name_words(column.name))
    is_the_time = dataset.time is not None and dataset.time.names == (column.name,)
    if column.type == "date" or is_the_time or (match and match[1]):
        return "onwards"
    return "cycle" if match or column.unit == TIME_OF_DAY else None


def _rows_a_subject(examples: Examples) -> float:
    subjects = examples.subjects
    return 1.0 if subjects is None else len(subjects) / len(np.unique(subjects))
