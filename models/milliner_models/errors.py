"""Failures that the user can act on. Each has a sentence naming the cause and a stable code.

MillinerError
├── InvalidInput     the data, a setting or a request is wrong
│   └── TooLarge     ... because it passes a stated limit
├── NotFound         no such model, version, label or file
├── DamagedModel     a model's file fails its checks
├── Refused          the action is possible but unsafe
└── StoreUnavailable the store cannot be read or written
    └── UncertainWrite ... and a write may have been made all the same
"""

from collections.abc import Iterable, Sequence


class MillinerError(Exception):
    code = "error"

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        row: int | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.row = row
        self.field = field

    def as_dict(self) -> dict[str, str | int]:
        parts = {"error": str(self), "code": self.code, "row": self.row, "field": self.field}
        return {key: value for key, value in parts.items() if value is not None}


class InvalidInput(MillinerError, ValueError):
    code = "invalid_input"


class TooLarge(InvalidInput):
    code = "too_large"


class NotFound(MillinerError):
    code = "not_found"


class DamagedModel(MillinerError):
    code = "damaged_model"


class Refused(MillinerError):
    code = "refused"


class StoreUnavailable(MillinerError):
    code = "store_unavailable"


class UncertainWrite(StoreUnavailable):
    code = "uncertain_write"


def explained(error: Exception) -> MillinerError:
    """Any failure, as a sentence for the user."""
    if isinstance(error, MillinerError):
        return error
    if isinstance(error, OSError) and error.strerror:
        where = f"{error.filename}: " if error.filename else ""
        return MillinerError(f"{where}{error.strerror}.", code="system_error")
    if isinstance(error, MemoryError):
        return MillinerError("There is not enough memory for this.", code="out_of_memory")
    return MillinerError(
        f"{type(error).__name__}: {error}. This is a fault in Milliner; "
        "MILLINER_DEBUG=1 shows where.",
        code="internal_error",
    )


def require(condition: object, problem: str) -> None:
    """Refuse a model that does not meet the condition."""
    if not condition:
        raise DamagedModel(f"The model is not valid: {problem}.")


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence to append that offers the nearest known name, or nothing if none is near."""
    from difflib import get_close_matches

    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(given.lower()[:200], by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def listed(texts: Sequence[str], most: int, separator: str = ", ") -> str:
    """The first few, and how many more there are."""
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return separator.join(texts[:most]) + more
