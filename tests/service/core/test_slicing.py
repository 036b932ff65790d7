from types import SimpleNamespace

import numpy as np
import pytest

from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.row_blocks import values_of, with_texts
from milliner_models.system.slices import scheduled_by
from milliner_service.core.slicing import SLICE_SECONDS, infer_in_slices


def sliced(rows, row_seconds):
    """The answer, the rows of each call to the model, and the slices that each checkpoint told."""
    calls, told = [], []

    def infer(batch):
        calls.append(batch.values)
        values = values_of(batch.values)
        return Outputs(prediction=values[:, 0], probabilities=np.hstack([values, -values]))

    runtime = SimpleNamespace(infer=infer)
    model = SimpleNamespace(
        output_values=1,
        output_bytes=8,
        runtime=runtime,
        row_seconds=row_seconds,
        call_seconds=row_seconds,
    )
    with scheduled_by(told.append):
        return infer_in_slices(model, Batch(rows, [])), calls, told


@pytest.mark.parametrize(("slices_a_row", "count"), [(0.001, 1), (0.099, 10), (3, 100)])
def test_a_batch_is_cut_by_its_cost_and_answered_in_its_order(slices_a_row, count):
    rows = np.arange(100, dtype=np.float32)[:, None]
    outputs, calls, told = sliced(rows, slices_a_row * SLICE_SECONDS)
    assert len(calls) == count and told == ([count] * count if count > 1 else [])
    assert outputs.prediction.tolist() == list(range(100))
    assert outputs.probabilities.tolist() == [[n, -n] for n in range(100)]


def test_long_texts_make_short_slices():
    texts = np.array([["a" * 3000 if n % 10 == 0 else "a"] for n in range(200)], object)
    rows = with_texts(np.arange(200, dtype=np.float32)[:, None], texts)
    outputs, calls, _ = sliced(rows, SLICE_SECONDS / 100)
    assert outputs.prediction.tolist() == list(range(200))
    assert max(sum(map(len, call["texts"].flat)) for call in calls) <= 9000 and len(calls) < 15
