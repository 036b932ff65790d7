"""The ensemble that a search settles on: learners, and the weights with which they are averaged."""

import math
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from milliner_models.spec.step import Step, StepFunction
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.model_size import megabytes
from milliner_training.learners.ensembles.members import member_context
from milliner_training.learners.search.averaging import averaged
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
    of room, has its stand-in. It is cut short if there was time for no fit at all.
    """

    members: tuple[Member, ...]
    # How far from the members' median each may count.
    reach: float = math.inf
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
        weighted = self._within_limits(refitted, examples)
        details = {"members": len(weighted)}
        predictor = averaged(weighted, self.reach)
        return Fitted(predictor, None, self, details, is_cut_short=not refitted)

    def _threads_each(self, context: Context) -> int:
        return max(1, context.threads // len(self.members))

    def _weighted(self, refitted: list[tuple[Member, Step]]) -> list[tuple[Step, float]]:
        weighted = []
        for candidate in {id(member.stand_in): member for member in self.members}.values():
            copies = [step for member, step in refitted if member.stand_in is candidate.stand_in]
            steps = copies or [candidate.stand_in]
            weighted += [(step, candidate.weight / len(steps)) for step in steps]
        return weighted

    def _within_limits(
        self, refitted: list[tuple[Member, Step]], examples: Examples
    ) -> list[tuple[Step, float]]:
        """The search could only estimate the whole model's time and size.

        Copies go first. Stand-ins are a little smaller, and come in if that is enough.
        """
        kernels: dict[int, StepFunction] = {}
        for count in range(len(refitted), -1, -1):
            weighted = self._weighted(refitted[:count])
            steps = [step for step, _ in weighted]
            kernels |= {id(step): step.compile(1) for step in steps if id(step) not in kernels}
            time = milliseconds([kernels[id(step)] for step in steps], examples.X)
            is_small = sum(map(megabytes, steps)) <= self.max_megabytes
            if is_small and time <= _TIME_FRACTION * self.max_milliseconds:
                return weighted
        firsts = {id(member.stand_in): (member, step) for member, step in refitted[::-1]}
        return self._weighted(list(firsts.values()))
