"""Any JSON, within the limits, and without holding up the other threads for long."""

import contextlib
import json
from typing import Any

import msgspec

from milliner_models.errors import InvalidInput, TooLarge
from milliner_service.codecs.fast_json.tokens import depth_and_size
from milliner_service.settings import MAX_NESTING, MAX_VALUES

# A parser keeps the interpreter from other threads, here for about three milliseconds,
FEW_VALUES = 50_000
# unless it has Python functions to call.
_YIELDING: dict[str, Any] = {
    "parse_float": lambda text: float(text),
    "parse_int": lambda text: int(text),
    "object_hook": lambda value: value,
}


def count_values(body: bytes, most: int = MAX_VALUES) -> int:
    """Roughly. Refuses too many, or too deep a nest."""
    depth, values = depth_and_size(body) if len(body) > MAX_NESTING else (0, 0)
    if depth > MAX_NESTING:
        message = f"The JSON is nested {depth:,} deep; the limit is {MAX_NESTING}."
        raise InvalidInput(message, code="invalid_json")
    if values > most:
        raise TooLarge(f"The JSON has {values:,} values; the limit is {most:,}.")
    return values


def parse_json(body: bytes, most_values: int = MAX_VALUES) -> Any:
    """Takes NaN and Infinity too, as TensorFlow Serving does."""
    few = count_values(body, most_values) <= FEW_VALUES
    if few:
        with contextlib.suppress(ValueError):
            return msgspec.json.decode(body)
    try:
        return json.loads(body.decode("utf-8-sig"), **({} if few else _YIELDING))
    except ValueError as error:
        raise InvalidInput(f"The body is not valid JSON: {error}.", code="invalid_json") from None
