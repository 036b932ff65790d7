"""A version's private sample of its labelled test examples."""

from dataclasses import replace

import msgspec
import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.row_blocks import with_texts
from milliner_training.core.examples import Examples
from milliner_training.core.metrics import predict_scores
from milliner_training.core.sampling import sample_rows
from milliner_training.pipeline.records.files import FORMAT
from milliner_training.pipeline.trained import Trained

SAMPLE_FILE = "sample.json"

_MOST_ROWS = 4000
_MOST_BYTES = 16 << 20
# Reading texts takes time in proportion to their length.
_MOST_CHARACTERS = 1 << 20


class Sample(msgspec.Struct, frozen=True, kw_only=True):
    """The arrays are those of `Examples`, by the version's own schema."""

    format: int = FORMAT
    X: Array
    y: Array
    # Of a table with text, that block of its rows. `X` is the other.
    texts: list[list[str]] | None = None
    # What the scored fit answered, without having learned from these examples.
    scores: Array
    groups: Array | None = None
    times: Array | None = None
    # Whether the network that it started from had.
    is_flattered: bool = False

    @property
    def rows(self) -> Array:
        return with_texts(self.X, None if self.texts is None else np.array(self.texts, object))

    def examples(self, like: Examples) -> Examples:
        """`like` gives the task, which the version's schema holds."""
        bare = replace(like, weights=None, recordings=None)
        return replace(bare, X=self.rows, y=self.y, groups=self.groups, times=self.times)


def record_sample(trained: Trained) -> Sample:
    rows = bounded_rows(trained.test)
    test, scores = trained.test.take(rows), trained.test_predictions[rows]
    if test.recordings is not None:  # of which only the leading windows are kept
        scores = trained.calibrated(predict_scores(trained.fitted.predictor, test.X))
    return Sample(
        X=test.values,
        texts=None if test.texts is None else test.texts.tolist(),
        y=test.y,
        scores=scores,
        groups=test.groups,
        times=test.times,
        is_flattered=trained.dataset.is_test_contaminated,
    )


def bounded_rows(examples: Examples, among: Array | None = None) -> Array:
    """A random choice of as many rows as a sample may hold, with room to work on their answers."""
    row_bytes = examples.X[0].nbytes + 16 * examples.outputs
    among = np.arange(len(examples)) if among is None else among
    rows = sample_rows(among, min(_MOST_ROWS, max(_MOST_BYTES // row_bytes, 1)))
    if examples.texts is None:
        return rows
    characters = sum(map(len, examples.texts[rows].flat))
    return sample_rows(rows, max(len(rows) * _MOST_CHARACTERS // max(characters, 1), 1))
