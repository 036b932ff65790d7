"""An error -> what the caller is told of it, with its status and headers."""

import json
import math

from milliner_models.errors import InvalidInput, MillinerError, NotFound, StoreUnavailable, TooLarge
from milliner_service.errors import Forbidden, RateLimited, Unauthorized, Unavailable
from milliner_service.http.messages import JSON, Headers, Reply, RouteOptions
from milliner_service.telemetry.logs import log_fault


class BadHttp(MillinerError):
    """A fault in the request as HTTP, which has a status of its own."""

    def __init__(self, status: int, code: str, message: str, headers: Headers = ()) -> None:
        super().__init__(message, code=code)
        self.status, self.headers = status, headers


# The first that matches applies.
_STATUSES = (
    (TooLarge, 413),
    (InvalidInput, 400),
    (Unauthorized, 401),
    (Forbidden, 403),
    (NotFound, 404),
    (RateLimited, 429),
    (Unavailable, 503),
    (MillinerError, 500),
)


def public_error(error: BaseException, request_id: str) -> MillinerError:
    """What a caller may be told of it. A fault of our own is logged."""
    if isinstance(error, StoreUnavailable):
        # Its own message says where the store is, which is no caller's business.
        return Unavailable("The model store cannot be read just now.", 5, code=error.code)
    if isinstance(error, MillinerError):
        return error
    log_fault(error, "internal_error", request_id=request_id)
    message = "The server failed. Its log has the cause under this request's id."
    return MillinerError(message, code="internal_error")


def status_of(error: MillinerError) -> int:
    if isinstance(error, BadHttp):
        return error.status
    return next(status for kind, status in _STATUSES if isinstance(error, kind))


def error_body(error: MillinerError, options: RouteOptions) -> object:
    return options.error_body(error, status_of(error)) if options.error_body else error.as_dict()


def error_reply(error: MillinerError, options: RouteOptions) -> Reply:
    headers = []
    if isinstance(error, BadHttp):
        headers = [*error.headers]
    elif isinstance(error, Unavailable):
        headers = [("retry-after", str(max(1, math.ceil(error.retry_after))))]
    elif isinstance(error, Unauthorized):
        headers = [("www-authenticate", "Bearer")]
    # A message may quote half a surrogate pair from the request, which UTF-8 cannot hold.
    body = json.dumps(error_body(error, options), ensure_ascii=False).encode(errors="replace")
    return Reply(body, status_of(error), JSON, headers, error.code)
