"""The ensemble that a search settles on: learners, and the weights with which they are averaged."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from milliner_models.spec.step import Step, StepFunction
from milliner_models.steps.combine import Average
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.model_size import megabytes
from milliner_training.learners.ensembles.members import member_context
from milliner_training.learners.search.trials import milliseconds

# A member that the deadline stops before this fraction of its rounds would only do harm.
_ENOUGH_DONE = 0.7
# The part of the latency limit that the members may use. The rest is for reading the row.
_TIME_FRACTION = 0.8


class Member(NamedTuple):
    learner: Learner
    # Of its candidate, whose copies divide this among them.
    weight: float
    # One thread's expected time to fit it.
    seconds: float
    # What the search fitted of its candidate. Copies have the same one.
    stand_in: Step


class Blend(Learner, frozen=True, kw_only=True):
    """Members start in order, so those that can best be spared come last.

    The blend is always the one that was scored: a candidate with no new fit, for want of time or
    of room, has its stand-in. It is cut short if it is all stand-ins.
    """

    members: tuple[Member, ...]
    # How long before `Context.deadline` to stop.
    spare_seconds: float = 0.0
    max_milliseconds: float = math.inf
    max_megabytes: float = math.inf

    def can_start(self, number: int, context: Context) -> bool:
        seconds = self.members[number].seconds / self._threads_each(context)
        return context.seconds_left() - self.spare_seconds >= _ENOUGH_DONE * seconds

    def fit(self, examples: Examples, context: Context) -> Fitted:
        threads = self._threads_each(context)
        deadline = context.sooner_by(self.spare_seconds).deadline

        def fit(number: int) -> Step | None:
            member, done = self.members[number], [1.0]
            seed = member_context(context, number).seed
            own = Context(seed, threads, None, deadline, lambda n, most: done.append(n / most))
            if not self.can_start(number, context):
                return None
            fitted = member.learner.fit(examples, own)
            return None if fitted.is_cut_short and done[-1] < _ENOUGH_DONE else fitted.predictor

        with threadpool_limits(1), ThreadPoolExecutor(context.threads) as pool:
            futures = [pool.submit(fit, number) for number in range(len(self.members))]
            for finished, _ in enumerate(as_completed(futures), 1):
                context.progress(finished, len(futures))
        results = zip(self.members, (future.result() for future in futures), strict=True)
        refitted = [(member, step) for member, step in results if step is not None]
        kernels: dict[int, StepFunction] = {}
        while refitted and not self._is_within_limits(self._weighted(refitted), examples, kernels):
            refitted.pop()
        weighted = self._weighted(refitted)
        details = {"members": len(weighted), "refitted": len(refitted)}
        return Fitted(averaged(weighted), None, self, details, is_cut_short=not refitted)

    def _threads_each(self, context: Context) -> int:
        return max(1, context.threads // len(self.members))

    def _weighted(self, refitted: list[tuple[Member, Step]]) -> list[tuple[Step, float]]:
        weighted = []
        for candidate in {id(member.stand_in): member for member in self.members}.values():
            copies = [step for member, step in refitted if member.stand_in is candidate.stand_in]
            steps = copies or [candidate.stand_in]
            weighted += [(step, candidate.weight / len(steps)) for step in steps]
        return weighted

    def _is_within_limits(
        self, weighted: list[tuple[Step, float]], examples: Examples, known: dict[int, StepFunction]
    ) -> bool:
        """The search could only estimate the whole model's time and size."""
        steps = [step for step, _ in weighted]
        if len(steps) == 1:  # which was chosen to fit, and has nothing to shed
            return True
        known |= {id(step): step.compile(1) for step in steps if id(step) not in known}
        kernels = [known[id(step)] for step in steps]
        return (
            sum(map(megabytes, steps)) <= self.max_megabytes
            and milliseconds(kernels, examples.X) <= _TIME_FRACTION * self.max_milliseconds
        )


def averaged(weighted: Sequence[tuple[Step, float]]) -> Step:
    steps, weights = zip(*weighted, strict=True)
    return Average(list(steps), list(weights)) if len(steps) > 1 else steps[0]
