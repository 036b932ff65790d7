import numpy as np
import pytest

from milliner_models.jit import clock
from milliner_models.steps.dense import Widen
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.learners.pilot import run_pilot
from tests.support.made_up import examples_of

ROWS = 100_000


@pytest.mark.parametrize(
    ("seconds", "is_cut_short", "affordable"),
    [(1000, True, ROWS), (60, True, 10_000), (60, False, 30_000)],
)
def test_the_least_fit_gets_a_sixth_of_the_time_and_a_whole_one_half(
    seconds, is_cut_short, affordable, monkeypatch
):
    now = [1.0]
    monkeypatch.setattr(clock, "now", lambda: now[0])

    class AMillisecondARow(Learner):
        def fit(self, examples, context):
            now[0] += 0.1 + len(examples) / 1000
            return Fitted(Widen(), is_cut_short=is_cut_short)

    examples, context = (
        examples_of(np.zeros((ROWS, 1)), np.zeros(ROWS)),
        Context(deadline=1 + seconds),
    )
    pilot = run_pilot(AMillisecondARow(), examples, np.arange(ROWS), context)
    assert min(pilot.affordable_rows(seconds), ROWS) == pytest.approx(affordable, abs=1)
