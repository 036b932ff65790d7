"""One candidate fitted on one fold: the unit of work that goes to a thread or a Dask worker."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step, StepFunction
from milliner_models.steps.dense import Dense
from milliner_models.steps.trees import Trees
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.metrics import predict_in_chunks
from milliner_training.core.model_size import megabytes
from milliner_training.core.sampling import sample
from milliner_training.core.splits import Split

_TIMED_ROWS = 15
_WARMING_ROWS = 64
_MILLISECONDS_A_TREE = 5e-5
_MILLISECONDS_A_DENSE_MEGABYTE = 0.02

_warmed: set[object] = set()


@dataclass(frozen=True)
class Trial:
    fitted: Fitted
    held_scores: Array
    # How many it learned from.
    rows: int
    # As if on one thread.
    seconds: float
    megabytes: float
    # For one row alone.
    milliseconds: float


def run_trial(
    learner: Learner, kind: str, examples: Examples, split: Split, context: Context, seconds: float
) -> Trial:
    """Its deadline is set here, since a worker has a clock of its own."""
    warm_up(learner, kind, examples.take(split[0][:: len(split[0]) // _WARMING_ROWS or 1]))
    deadline = clock.now() + seconds
    learn, held = examples.take(split[0]), examples.take(split[1])
    started = clock.now()
    fitted = learner.fit(learn, replace(context, validation=held, deadline=deadline))
    took = (clock.now() - started) * context.threads
    run = fitted.predictor.compile(1)
    return Trial(
        fitted,
        predict_in_chunks(run, held.X),
        len(learn),
        took,
        megabytes(fitted.predictor),
        milliseconds([run], learn.X) + cache_milliseconds(fitted.predictor),
    )


def milliseconds(kernels: Sequence[StepFunction], X: Array) -> float:
    """The usual time to run all of these on one row."""
    timings = []
    for row in X[:_TIMED_ROWS, None]:
        # This thread's own time, since it may have to wait for the GIL.
        before = time.thread_time()
        for run in kernels:
            run(row)
        timings.append(time.thread_time() - before)
    return 1000 * statistics.median(timings)


def cache_milliseconds(predictor: Step) -> float:
    """What a row costs more in a blend, which outgrows the caches that held one member."""
    steps = list(predictor.walk())
    trees = sum(len(step.roots) for step in steps if isinstance(step, Trees))
    weights = sum(megabytes(step) for step in steps if isinstance(step, Dense))
    return trees * _MILLISECONDS_A_TREE + weights * _MILLISECONDS_A_DENSE_MEGABYTE


def warm_up(learner: Learner, kind: str, examples: Examples) -> None:
    """Loading or compiling kernels must not count as a kind's time to fit."""
    if (kind, examples.task) not in _warmed:
        few = sample(examples, _WARMING_ROWS)
        learner.fit(few, Context(validation=few, deadline=clock.now()))
        _warmed.add((kind, examples.task))
