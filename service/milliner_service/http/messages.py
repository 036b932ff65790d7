"""What passes between the front and the routes."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from msgspec import Struct

from milliner_models.errors import InvalidInput, MillinerError, NotFound, StoreUnavailable, TooLarge
from milliner_service.codecs.json_writing import Pieces, write_json
from milliner_service.core.context import RequestContext
from milliner_service.core.inference import Inference
from milliner_service.errors import Forbidden, RateLimited, Unauthorized, Unavailable

JSON = "application/json"

Headers: TypeAlias = Sequence[tuple[str, str]]


class Reply(Struct, gc=False):
    body: bytes | memoryview | Pieces
    status: int = 200
    content_type: str | None = JSON
    headers: Headers = ()
    # An error's code, for logs and metrics.
    code: str = ""


class Queued(Struct):
    """A view's answer that `work` will give later, on the queue of this name."""

    queue: str
    work: Callable[[], Reply]


ViewResult: TypeAlias = Reply | Queued | Inference[Reply] | Inference[Queued]


class RouteOptions(Struct, frozen=True):
    """What the front needs to know of a route before, or instead of, calling its view."""

    # A key needs one of these. With none, the route needs no key.
    scopes: tuple[str, ...] = ("predict",)
    # A probe's view runs on the event loop, so that it waits behind nothing. It must not block.
    # A keyless server answers it under any host name.
    is_probe: bool = False
    # For a view that does nothing but make this from the request, the model's name and the version.
    # The front then makes it itself.
    inference: Callable[["Request", str, int | str | None], Inference[Reply]] | None = None
    # The JSON for an error and its status, if the protocol has a shape of its own.
    error_body: Callable[[MillinerError, int], object] | None = None


class Route(Struct, frozen=True):
    """A method and a URL, matched against the Flask application's rules."""

    method: str
    path: str
    query: str
    endpoint: str
    options: RouteOptions
    name: str | None = None
    version: int | str | None = None
    # Otherwise a body is neither kept nor inflated.
    takes_body: bool = False
    # The answer, if no rule matches.
    refusal: Reply | None = None


# For a request that could not be read as far as its URL.
NO_ROUTE = Route("", "", "", "", RouteOptions())


class Request(RequestContext, eq=False, kw_only=True):
    """Header names are in lower case, and repeated ones are joined with commas."""

    route: Route
    headers: dict[bytes, bytes]
    keep_alive: bool
    # A reply that was settled before the body was read.
    early_reply: Reply | None = None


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


def json_reply(content: Any, status: int = 200) -> Reply:
    return Reply(write_json(content), status)


def error_reply(error: MillinerError, options: RouteOptions) -> Reply:
    if isinstance(error, StoreUnavailable):
        # Its own message says where the store is, which is no caller's business.
        error = Unavailable("The model store cannot be read just now.", 5, code=error.code)
    status, headers = next(s for kind, s in _STATUSES if isinstance(error, kind)), []
    if isinstance(error, BadHttp):
        status, headers = error.status, [*error.headers]
    elif isinstance(error, Unavailable):
        headers = [("retry-after", str(max(1, math.ceil(error.retry_after))))]
    elif isinstance(error, Unauthorized):
        headers = [("www-authenticate", "Bearer")]
    content = options.error_body(error, status) if options.error_body else error.as_dict()
    # A message may quote half a surrogate pair from the request, which UTF-8 cannot hold.
    body = json.dumps(content, ensure_ascii=False).encode(errors="replace")
    return Reply(body, status, JSON, headers, error.code)
