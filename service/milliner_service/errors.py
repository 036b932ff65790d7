"""Failures that only a server has."""

from milliner_models.errors import MillinerError


class Unauthorized(MillinerError):
    code = "invalid_key"


class Forbidden(MillinerError):
    code = "forbidden"


class Cancelled(MillinerError):
    """Nobody is left to take the answer."""

    code = "client_left"


class Unavailable(MillinerError):
    """The same request may work in `retry_after` seconds."""

    code = "overloaded"

    def __init__(self, message: str, retry_after: float = 1, *, code: str | None = None) -> None:
        super().__init__(message, code=code)
        self.retry_after = retry_after


class RateLimited(Unavailable):
    code = "rate_limited"
