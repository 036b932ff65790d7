"""Any JSON, within the limits, and without holding up the other threads for long."""

import contextlib
import json
from typing import Any

import msgspec

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.system.memory import reserve
from milliner_service.codecs.json_size import measure
from milliner_service.settings import MAX_NESTING, MAX_VALUES

# A parser keeps the interpreter from other threads, here for about three milliseconds,
FEW_VALUES = 50_000
# unless it has Python functions to call.
_YIELDING: dict[str, Any] = {
    "parse_float": lambda text: float(text),
    "parse_int": lambda text: int(text),
    "object_hook": lambda value: value,
}
# What Python spends on a value and its place in a container, and what more on a container.
_VALUE_BYTES, _CONTAINER_BYTES = 72, 128
# A body this small needs no room reserved.
_TINY_BYTES = 8192


def count_values(body: bytes, most: int = MAX_VALUES) -> tuple[int, int]:
    """Roughly; and how many are lists or objects. Refuses too many, or too deep a nest."""
    is_tiny = len(body) <= min(_TINY_BYTES, most)
    if is_tiny and (brackets := body.count(b"[") + body.count(b"{")) <= MAX_NESTING:
        return len(body) // 2, brackets
    depth, values, containers = measure(body)
    if depth > MAX_NESTING:
        message = f"The JSON is nested {depth:,} deep; the limit is {MAX_NESTING}."
        raise InvalidInput(message, code="invalid_json")
    if values > most:
        raise TooLarge(f"The JSON has {values:,} values; the limit is {most:,}.")
    return values, containers


def parse_json(body: bytes, most_values: int = MAX_VALUES) -> Any:
    """Takes NaN and Infinity too, as TensorFlow Serving does."""
    values, containers = count_values(body, most_values)
    if len(body) <= _TINY_BYTES:
        return parse_few(body)
    # The body is decoded to text, and is there again in its strings.
    size = (
        len(body) * (2 if body.isascii() else 8)
        + values * _VALUE_BYTES
        + containers * _CONTAINER_BYTES
    )
    reserve(size, f"the {values:,} values of its JSON")
    return parse_few(body) if values <= FEW_VALUES else _parse(body, **_YIELDING)


def parse_few(body: bytes) -> Any:
    """For JSON that is known to be within the limits, and to have `FEW_VALUES` at most."""
    with contextlib.suppress(ValueError):
        return msgspec.json.decode(body)
    return _parse(body)


def _parse(body: bytes, **hooks: Any) -> Any:
    try:
        return json.loads(body.decode("utf-8-sig"), **hooks)
    except ValueError as error:
        raise InvalidInput(f"The body is not valid JSON: {error}.", code="invalid_json") from None
