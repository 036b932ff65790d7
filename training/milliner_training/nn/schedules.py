"""Learning-rate schedules."""

from collections.abc import Callable
from typing import TypeAlias

from milliner_models.jit import clock

# Gives the multiple of the learning rate for the next step, from the number of steps taken.
Schedule: TypeAlias = Callable[[int], float]

_WARM_UP_FRACTION = 0.15


def constant_rate(step: int) -> float:
    return 1.0


def one_cycle(total_steps: int, deadline: float | None) -> Schedule:
    """Rises in a line, then falls to nothing at the last step or at the deadline, if sooner."""
    began = 0.0

    def factor(step: int) -> float:
        nonlocal began
        # Timing starts after the first batch, which may have had to load kernels.
        began, done = began or clock.now(), (step + 0.5) / total_steps
        if deadline:
            done = max(done, (clock.now() - began) / max(deadline - began, 1e-9))
        return max(min(done / _WARM_UP_FRACTION, (1 - done) / (1 - _WARM_UP_FRACTION)), 0.0)

    return factor
