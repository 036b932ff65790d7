"""The ensemble that a search settles on: learners, and the weights with which they are averaged."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from milliner_models.jit import clock
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Average
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.learners.ensembles.members import member_context
from milliner_training.learners.search.trials import megabytes, milliseconds

# A member that the deadline stops before this fraction of its rounds would only do harm.
_ENOUGH_DONE = 0.7
# The part of the latency limit that the members may use. The rest is for reading the row.
_TIME_FRACTION = 0.8


class Member(NamedTuple):
    learner: Learner
    weight: float
    # One thread's expected time to fit it.
    seconds: float


class Blend(Learner, frozen=True, kw_only=True):
    """Members start in order, so those that can best be spared come last."""

    members: tuple[Member, ...]
    # How long before `Context.deadline` to stop.
    spare_seconds: float = 0.0
    max_milliseconds: float = math.inf
    max_megabytes: float = math.inf

    def fit(self, examples: Examples, context: Context) -> Fitted:
        threads = max(1, context.threads // len(self.members))
        end = None if context.deadline is None else context.deadline - self.spare_seconds

        def fit(number: int) -> Step | None:
            member, now, done = self.members[number], clock.now(), [1.0]
            deadline = end
            if end is not None and number == 0:  # there must be a model, however late
                deadline = max(end, now + 1.5 * member.seconds)
            elif end is not None and now + _ENOUGH_DONE * member.seconds / threads > end:
                return None
            seed = member_context(context, number).seed
            own = Context(seed, threads, None, deadline, lambda n, most: done.append(n / most))
            predictor = member.learner.fit(examples, own).predictor
            is_cut = deadline is not None and clock.now() >= deadline
            return None if number and is_cut and done[-1] < _ENOUGH_DONE else predictor

        with threadpool_limits(1), ThreadPoolExecutor(context.threads) as pool:
            futures = [pool.submit(fit, number) for number in range(len(self.members))]
            for finished, _ in enumerate(as_completed(futures), 1):
                context.progress(finished, len(futures))
        results = zip((future.result() for future in futures), self.members, strict=True)
        fitted = [(step, member.weight) for step, member in results if step is not None]
        fitted = fitted[: self._count_within_limits([step for step, _ in fitted], examples)]
        return Fitted(averaged(fitted), refit_learner=self, details={"members": len(fitted)})

    def _count_within_limits(self, steps: list[Step], examples: Examples) -> int:
        """The search could only estimate the whole model's time and size."""
        kernels, count = [step.compile(1) for step in steps], len(steps)
        while count > 1 and (
            sum(map(megabytes, steps[:count])) > self.max_megabytes
            or milliseconds(kernels[:count], examples.X) > _TIME_FRACTION * self.max_milliseconds
        ):
            count -= 1
        return count


def averaged(weighted: Sequence[tuple[Step, float]]) -> Step:
    steps, weights = zip(*weighted, strict=True)
    return Average(list(steps), list(weights)) if len(steps) > 1 else steps[0]
