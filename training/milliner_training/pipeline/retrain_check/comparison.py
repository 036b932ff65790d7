"""The two models, and the examples on which they can be set side by side.

Each answer is worked out when a check first asks for it, on a bounded number of rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import msgspec
import numpy as np
from msgspec import structs

from milliner_models.runtimes.described import load_description
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Input, TableInput, Target
from milliner_models.spec.step import Step, StepFunction
from milliner_models.steps.backbone import Backbone
from milliner_models.steps.calibrate import uncalibrated
from milliner_models.steps.combine import Chain
from milliner_models.steps.sentence_encoder import SentenceEncoder, encoder_in
from milliner_models.steps.text import Encoded, Text
from milliner_models.store import Manifest, Store
from milliner_training.core.examples import Examples
from milliner_training.core.fingerprints import fingerprints
from milliner_training.core.metrics import Scores, predict_in_chunks
from milliner_training.pipeline.records.distributions import (
    DISTRIBUTIONS_FILE,
    Distribution,
    Distributions,
    column_distributions,
)
from milliner_training.pipeline.records.files import read_record
from milliner_training.pipeline.records.sample import SAMPLE_FILE, Sample, bounded_rows
from milliner_training.pipeline.records.seen_rows import ROWS_FILE, SeenRows, places_in
from milliner_training.pipeline.retrain_check.conversion import converted
from milliner_training.pipeline.retrain_check.older_versions import (
    has_counted_on,
    may_know_subjects,
)
from milliner_training.pipeline.retrain_check.unscreened import as_live_reads, has_lost_values
from milliner_training.pipeline.trained import Trained

FEWEST_ROWS = 10
# New data that has this fraction of live's rows has kept them, and added to them.
_KEPT = 0.8
# With fewer subjects than this fraction of its rows, a table flatters a split at random.
_REPEATED = 0.98
_ROWS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Candidate:
    trained: Trained
    # The stored model's, which may have learned from the test rows too.
    predictor: Step
    # The fingerprints of the dataset's examples.
    hashes: Array
    distributions: Distributions
    threads: int

    def predict(self, X: Array) -> Array:
        return predict_in_chunks(self._run, X)

    @cached_property
    def _run(self) -> StepFunction:
        return self.predictor.compile(self.threads)


class NewRows(NamedTuple):
    """Some of the candidate's examples, and those same ones as live reads them."""

    places: Array
    examples: Examples
    live_X: Array
    live_hashes: Array
    # Whether live learned from each one.
    is_seen: Array
    # Whether it has a rare value that only live knows. No retrain could match live on those.
    is_lost: Array


class OldRows(NamedTuple):
    """Live's sample as the candidate reads it, and what live answered before it learned them."""

    examples: Examples
    live_scores: Array
    # For each row, the first that has its features.
    firsts: Array
    # Pairs of rows with the same features: a first one here, and one of the new data.
    recurring: Array
    recurrences: Array


class Comparison:
    def __init__(self, candidate: Candidate, store: Store, live: Manifest) -> None:
        assert isinstance(live.input, Input) and isinstance(live.output, Target)
        self.candidate, self.trained, self.live = candidate, candidate.trained, live
        self.live_input: Input = live.input
        self.live_output: Target = live.output
        self.live_rows = read_record(store, live, ROWS_FILE, SeenRows)
        self.live_sample = read_record(store, live, SAMPLE_FILE, Sample)
        self.live_distributions = read_record(store, live, DISTRIBUTIONS_FILE, Distributions)
        self.live_test = msgspec.convert(live.origin.get("test"), Scores | None)
        self._store = store

    def live_predict(self, X: Array) -> Array:
        return predict_in_chunks(self._live_run, X)

    @cached_property
    def _live_predictor(self) -> Step:
        return load_description(self._store, self.live).predictor

    @cached_property
    def _live_run(self) -> StepFunction:
        predictor = _sharing_pretrained(self._live_predictor, self.candidate.predictor)
        return predictor.compile(self.candidate.threads)

    @property
    def has_calibration(self) -> bool:
        """In either model."""
        both = self._live_predictor, self.candidate.predictor
        return any(uncalibrated(each) is not each for each in both)

    @cached_property
    def data(self) -> NewRows | None:
        """A sample of the new data, without any corrections. None if live cannot be given it."""
        dataset = self.trained.dataset
        return self._new_rows(dataset.examples, np.arange(len(dataset.examples)), dataset.own_rows)

    @cached_property
    def test(self) -> NewRows | None:
        trained = self.trained
        return self._new_rows(trained.test, None if trained.dataset.test else trained.test_rows)

    @cached_property
    def live_answers(self) -> Array:
        """For `data`."""
        assert self.data
        return self.live_predict(self.data.live_X)

    def _new_rows(
        self, examples: Examples, rows: Array | None, among: Array | None = None
    ) -> NewRows | None:
        """`rows` are their places in the dataset, unless they are the user's own test set."""
        dataset, live = self.trained.dataset, self.live_input
        some = examples.take(places := bounded_rows(examples, among))
        if rows is None:
            X = converted(some.X, dataset.input, live)
        else:
            X = as_live_reads(dataset, rows[places], live)
        if X is None:
            return None
        hashes = fingerprints(X)
        seen = self.live_rows.seen if self.live_rows else hashes[:0]
        is_lost = has_lost_values(dataset, some.X, X, live)
        return NewRows(places, some, X, hashes, places_in(seen, hashes) >= 0, is_lost)

    @cached_property
    def sample(self) -> OldRows | None:
        """None if live has no sample, or the candidate cannot be given it."""
        if (stored := self.live_sample) is None:
            return None
        if (X := converted(stored.rows, self.live_input, self.trained.dataset.input)) is None:
            return None
        old, new = self._matching_hashes(stored.rows, X)
        hashes, firsts, copies = np.unique(old, return_index=True, return_inverse=True)
        places = places_in(hashes, new)
        own = self.trained.dataset.own_rows
        rows = own[places[own] >= 0]
        examples = replace(stored.examples(self.trained.test), X=X)
        return OldRows(examples, stored.scores, firsts[copies], firsts[places[rows]], rows)

    def _matching_hashes(self, stored: Array, X: Array) -> tuple[Array, Array]:
        """The fingerprints of live's sample and of the new data, which are equal for equal rows.

        The sample does not say which rare value a row had, and by now it may be a common one.
        """
        dataset, live = self.trained.dataset, self.live_input
        has_other = isinstance(live, TableInput) and any(column.other for column in live.columns)
        if not has_other or live == dataset.input:
            return fingerprints(X), self.candidate.hashes
        count = len(dataset.examples)
        parts = np.array_split(np.arange(count), count // _ROWS_AT_ONCE + 1)
        read = (cast(Array, as_live_reads(dataset, rows, live)) for rows in parts)
        return fingerprints(stored), np.concatenate([fingerprints(part) for part in read])

    @cached_property
    def shared_rows(self) -> float:
        """About how many of the new rows live learned from."""
        seen = self.data.is_seen.mean() if self.data else 0
        return min(float(seen) * len(self.trained.dataset.own_rows), self.live.rows or 0)

    @property
    def distinct_fraction(self) -> float:
        """Of live's rows, those that were no copy of another."""
        record, rows = self.live_rows, self.live.rows
        return len(record.seen) / rows if record and rows else 1

    @property
    def is_live_flattered(self) -> bool:
        """Whether live's own test may have held near copies of what it learned."""
        sample, now = self.live_sample, self.candidate.distributions
        if sample is not None and sample.is_flattered:
            return True
        # The releases that kept no sample found no groups by themselves.
        if self.live.origin.get("options", {}).get("group", None if sample else "none") != "none":
            return False
        has_repeats = min(now.subjects / now.target.rows, self.distinct_fraction) < _REPEATED
        return has_repeats or (sample is None and may_know_subjects(self.live))

    @property
    def keeps_live_rows(self) -> bool:
        return self.shared_rows >= _KEPT * (self.live.rows or np.inf)

    @cached_property
    def added_columns(self) -> list[Distribution] | None:
        """Of a table, the columns of the rows that live has not seen, if there are enough."""
        if not self.trained.table or not self.data or (~self.data.is_seen).sum() < FEWEST_ROWS:
            return None
        return column_distributions(self.data.examples.X[~self.data.is_seen], self.trained.table)

    @cached_property
    def is_another_period(self) -> bool:
        """Whether the added rows are from another time than live's, and so may differ in much."""
        time, before = self.trained.dataset.time, self.live_distributions
        if not self.data or not self.added_columns:
            return False
        if time is not None:
            if before is None or before.times is None or not before.times.quantiles:
                return True
            middle = np.median(time.values[self.data.places[~self.data.is_seen]])
            if not before.times.quantiles[2] <= middle <= before.times.quantiles[-3]:
                return True
        if before is None:
            return has_counted_on(self.live, self.added_columns)
        return any(map(_counts_on, before.columns, self.added_columns))


def _counts_on(old: Distribution, new: Distribution) -> bool:
    """Whether a number starts where live's ended, as that of a month or of a week does."""
    if not old.quantiles or not new.quantiles:
        return False
    end = old.quantiles[-1]
    is_whole = all(value % 1 == 0 for value in (*old.quantiles, *new.quantiles))
    goes_on = end <= new.quantiles[0] <= end + 1 <= new.quantiles[-1]
    return is_whole and goes_on and not new.zeros and old.quantiles[0] < end


def _sharing_pretrained(live: Step, new: Step) -> Step:
    """The candidate's backbone or encoder has its examples' features at hand. Live's may be it."""
    match Chain([live]).in_order(), Chain([new]).in_order():
        case [Backbone() as old, *rest], [Backbone() as warm, *_]:
            same_size = (old.height, old.width) == (warm.height, warm.width)
            if same_size and np.array_equal(old.graph, warm.graph):
                return Chain([warm, *rest])
        case [Text(encoded=Encoded() as encoded) as text, *rest], _:
            own, cached = encoder_in(text), encoder_in(new)
            if own and cached and _is_same_encoder(own, cached):
                encoded = structs.replace(encoded, encoder=cached)
                return Chain([structs.replace(text, encoded=encoded), *rest])
    return live


def _is_same_encoder(one: SentenceEncoder, other: SentenceEncoder) -> bool:
    return one.tokenizer == other.tokenizer and np.array_equal(one.graph, other.graph)
