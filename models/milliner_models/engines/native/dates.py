"""One formula for both engines: a kernel gives it numbers, and an export gives it tensors."""

from collections.abc import Callable
from typing import Any

# float32 may round today's dates down by this many days, which would turn 10:00 into 09:59.
_ROUNDING_ALLOWANCE = 2.0**-10


def calendar_parts(moment: Any, floor: Callable[[Any], Any]) -> tuple[Any, ...]:
    """Gregorian arithmetic on years that start in March, so that a leap day comes last."""
    moment = moment + _ROUNDING_ALLOWANCE
    days = floor(moment)
    quarter_days = (days + 719468) * 4 + 3  # since 1 March of the year 0
    of_century = floor((quarter_days - floor(quarter_days / 146097) * 146097) / 4) * 4 + 3
    since_march = floor((of_century - floor(of_century / 1461) * 1461) / 4)
    months = floor((since_march * 5 + 2) / 153)
    new_year = floor(months / 10)
    since_monday = days + 3
    return (
        months + 2 - new_year * 12,
        since_monday - floor(since_monday / 7) * 7,
        since_march - floor((months * 153 + 2) / 5),
        since_march + 60 - new_year * 366,  # as in a leap year, so that a date keeps its number
        floor((moment - days) * 24),
    )
