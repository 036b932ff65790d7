"""Gives a model of pictures, sound or text its tests for unfamiliar inputs, and scores them."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from milliner_models.engines.parts import compile_with_parts
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.result import UNFAMILIARITY
from milliner_models.spec.schema import AudioInput, ImageInput, tag_of
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Chain
from milliner_models.steps.familiarity import Familiarity
from milliner_models.steps.text import Text
from milliner_training.learners.familiarity.pictures import picture_tests
from milliner_training.learners.familiarity.sample import Sample
from milliner_training.learners.familiarity.sounds import sound_tests
from milliner_training.learners.familiarity.texts import text_tests
from milliner_training.pipeline.trained import Familiarities, Trained

# The most examples to learn from. A short budget allows fewer, by its share of a minute.
_MOST_TEXTS, _MOST_FILES, _FEWEST_FOR_A_BUDGET = 20_000, 2000, 200
_MOST_SCORED = 2000


def with_familiarity(trained: Trained, threads: int) -> Trained:
    """Learns the scored fit's tests from its training rows, and tries them on the test set."""
    found = _learn(trained, trained.fitted.predictor, trained.train_rows, threads)
    if not found.tests:
        return trained
    rows = _some(np.arange(len(trained.test)), min(_most_rows(trained), _MOST_SCORED))
    flagged = _are_flagged(trained, found, Sample(trained.test, rows, threads))
    return replace(trained, familiarity=found._replace(share=float(flagged.mean())))


def final_familiarity(trained: Trained, predictor: Step, threads: int) -> Familiarities:
    """The tests for the predictor that is stored, from all the rows that it has learned from."""
    if predictor is trained.fitted.predictor:
        return trained.familiarity
    return _learn(trained, predictor, np.union1d(trained.train_rows, trained.test_rows), threads)


def _learn(trained: Trained, predictor: Step, rows: Array, threads: int) -> Familiarities:
    source, first = trained.dataset.input, predictor.in_order()[0]
    sample = Sample(trained.dataset.examples, _some(rows, _most_rows(trained)), threads)
    by_input: dict[str, list[Familiarity]] = {}
    if isinstance(source, ImageInput):
        by_input[tag_of(source)] = picture_tests(sample, source, predictor)
    elif isinstance(source, AudioInput):
        by_input[tag_of(source)] = sound_tests(sample, source, predictor)
    elif isinstance(first, Text):
        for column, tests in text_tests(sample, first).items():
            by_input[source.columns[first.places[column]].name] = tests
    placed = [
        structs.replace(test, place=place, width=len(by_input))
        for place, tests in enumerate(by_input.values())
        for test in tests
    ]
    return Familiarities(tuple(by_input), tuple(placed))


def _are_flagged(trained: Trained, found: Familiarities, sample: Sample) -> Array:
    """Runs only as much of the predictor as the tests read."""
    needed = trained.fitted.predictor.in_order()[: max(test.after for test in found.tests)]
    run = compile_with_parts(Chain([*needed]), found.tests, lambda _: Outputs(), sample.threads)
    return sample.mapped(lambda X: (run(X)[UNFAMILIARITY] > 1).any(axis=1))


def _most_rows(trained: Trained) -> int:
    most, budget = _MOST_TEXTS if trained.table else _MOST_FILES, trained.options.budget or 60
    return max(int(most * min(budget / 60, 1)), _FEWEST_FOR_A_BUDGET)


def _some(rows: Array, most: int) -> Array:
    """Shuffled, so that the first of them are a sample too."""
    return np.random.default_rng(0).permutation(rows)[:most]
