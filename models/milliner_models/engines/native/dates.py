"""The parts of a date. A kernel runs this formula on numbers, and an export runs it on tensors."""

from collections.abc import Callable
from typing import Any

# float32 may round today's dates down by this many days, which would turn 10:00 into 09:59.
_ROUNDING_ALLOWANCE = 2.0**-10

_DAYS_BEFORE_1970 = 719468  # counted from 1 March of the year 0
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146097, 1461
# From March on, months have 31, 30, 31, 30 and 31 days, and then that pattern repeats.
_DAYS_IN_5_MONTHS = 153
_DAYS_BEFORE_MARCH = 60  # as in a leap year, so that a date has the same number in every year
_FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday, and Monday is 0


def calendar_parts(moment: Any, floor: Callable[[Any], Any]) -> tuple[Any, ...]:
    """Days since 1970 -> the month, weekday, day, day of the year and hour, each counted from 0.

    It works in years that start in March, so that a leap day comes last. Counted in quarter days,
    a century and a year each have a whole length, which is that of four of them in days.
    """
    moment = moment + _ROUNDING_ALLOWANCE
    days = floor(moment)
    quarter_days = (days + _DAYS_BEFORE_1970) * 4 + 3
    in_century = quarter_days - floor(quarter_days / _DAYS_IN_400_YEARS) * _DAYS_IN_400_YEARS
    in_century = floor(in_century / 4) * 4 + 3
    in_year = in_century - floor(in_century / _DAYS_IN_4_YEARS) * _DAYS_IN_4_YEARS
    days_since_march = floor(in_year / 4)
    months_since_march = floor((days_since_march * 5 + 2) / _DAYS_IN_5_MONTHS)
    # This is 1 in January and February, which belong to the next calendar year, and else 0.
    next_year = floor(months_since_march / 10)
    days_since_monday = days + _FIRST_WEEKDAY
    return (
        months_since_march + 2 - next_year * 12,
        days_since_monday - floor(days_since_monday / 7) * 7,
        days_since_march - floor((months_since_march * _DAYS_IN_5_MONTHS + 2) / 5),
        days_since_march + _DAYS_BEFORE_MARCH - next_year * 366,
        floor((moment - days) * 24),
    )
