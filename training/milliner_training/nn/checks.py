"""Checks of the arguments that a caller gives to layers, optimisers and `Sequential`."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from milliner_models.errors import InvalidInput


def positive_int(value: Any, what: str) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InvalidInput(f"{what} must be a whole number of 1 or more, not {value!r}.")
    return int(value)


def non_negative(value: float, what: str, below: float = math.inf) -> float:
    if not 0 <= value < below:
        limit = "" if below == math.inf else f" and less than {below:g}"
        raise InvalidInput(f"{what} must be at least 0{limit}, not {value!r}.")
    return float(value)


def look_up(given: Any, known: Mapping[str, Any], what: str) -> Any:
    """The entry that a name stands for. Anything but a name is returned as it is."""
    if not isinstance(given, str):
        return given
    if given not in known:
        raise InvalidInput(f"There is no {what} {given!r} here. Choose from: {', '.join(known)}.")
    return known[given]
