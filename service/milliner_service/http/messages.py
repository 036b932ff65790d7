"""What passes between the front and the routes."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import orjson
from msgspec import Struct

from milliner_models.errors import InvalidInput, MillinerError, NotFound, StoreUnavailable, TooLarge
from milliner_models.spec.batch import Batch, Notice, Outputs
from milliner_service.core.keys import Key
from milliner_service.core.served import Served
from milliner_service.errors import Forbidden, RateLimited, Unauthorized, Unavailable

JSON = "application/json"

Headers: TypeAlias = Sequence[tuple[str, str]]


class Reply(Struct, gc=False):
    body: bytes | memoryview
    status: int = 200
    content_type: str | None = JSON
    headers: Headers = ()
    # An error's code, for logs and metrics.
    code: str = ""


class Queued(Struct):
    """A view's answer that `work` will give later, on the queue of this name."""

    queue: str
    work: Callable[[], Reply]


Encode: TypeAlias = Callable[[Served, Batch, Outputs], Reply]
Decoded: TypeAlias = tuple[Batch, Encode]
Shortcut: TypeAlias = Callable[["Call", Served], Decoded | Queued]


class Traits(Struct, frozen=True):
    """What the front needs to know of a route before, or instead of, calling its view."""

    # A key needs one of these. With none, the route needs no key.
    scopes: tuple[str, ...] = ("predict",)
    # Whether a keyless server answers under any host name, as probes need.
    any_host: bool = False
    # Stands in for the view once the model is loaded, on the event loop. It decodes the request in
    # a millisecond at most and says how to encode the answer, or else leaves it all to a queue.
    shortcut: Shortcut | None = None
    # The JSON for an error and its status, if the protocol has a shape of its own.
    error_body: Callable[[MillinerError, int], object] | None = None


class Target(Struct, frozen=True):
    """A method and a URL, matched against the Flask application's routes."""

    method: str
    path: str
    query: str
    route: str
    traits: Traits
    name: str | None = None
    version: int | str | None = None
    # The answer, if no route matches.
    refusal: Reply | None = None


# For a request that could not be read as far as its URL.
NO_TARGET = Target("", "", "", "", Traits())


class Call(Struct, eq=False):
    """One request. Header names are in lower case, and repeated ones are joined with commas."""

    target: Target
    headers: dict[bytes, bytes]
    client: str
    started: float
    keep_alive: bool
    body: bytes = b""
    # How much of the worker's allowance for bodies it holds.
    held: int = 0
    key: Key | None = None
    # The front's own answer, which makes the body needless.
    early: Reply | None = None
    # For logs and metrics: its id, the version that answered, and the warnings that it gave.
    id: str = ""
    served: Served | None = None
    warnings: Sequence[Notice] = ()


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
    """Strict JSON, with null for NaN and infinity. `content` may hold C-ordered NumPy arrays."""
    return Reply(orjson.dumps(content, None, orjson.OPT_SERIALIZE_NUMPY), status)


def error_reply(error: MillinerError, traits: Traits) -> Reply:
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
    content = traits.error_body(error, status) if traits.error_body else error.as_dict()
    # A message may quote half a surrogate pair from the request, which UTF-8 cannot hold.
    body = json.dumps(content, ensure_ascii=False).encode(errors="replace")
    return Reply(body, status, JSON, headers, error.code)
