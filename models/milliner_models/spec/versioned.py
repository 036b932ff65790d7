"""Our JSON files, each of which says which format it has."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from milliner_models.errors import DamagedModel
from milliner_models.spec.arrays import decode_array

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    format: int


def _decode_array(_: Any, encoded: Any) -> object:
    return decode_array(encoded)


def decode_versioned(
    text: bytes,
    kind: type[T],
    newest: int,
    what: str,
    dec_hook: Callable[[Any, Any], object] = _decode_array,
) -> T:
    """Read one of our JSON files, looking at its `format` first so that a newer one is named."""
    try:
        found = msgspec.json.decode(text, type=_Versioned).format
        if found > newest:
            raise DamagedModel(
                f"{what} has format {found}, and this release reads up to {newest}. "
                "Upgrade Milliner.",
                code="newer_format",
            )
        return msgspec.json.decode(text, type=kind, dec_hook=dec_hook)
    except (msgspec.DecodeError, ValueError, ArithmeticError, RecursionError) as error:
        raise DamagedModel(f"{what} is not valid: {error}.") from error
