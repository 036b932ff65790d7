"""What passes between the front and the routes."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from msgspec import Struct

from milliner_models.errors import MillinerError
from milliner_service.codecs.json_writing import Pieces, write_json
from milliner_service.core.context import RequestContext
from milliner_service.core.inference import Inference

JSON = "application/json"
_KEY_AS_SUBPROTOCOL = re.compile(rb"openai-insecure-api-key\.([^,\s]+)")

Headers: TypeAlias = Sequence[tuple[str, str]]


class Reply(Struct, gc=False):
    body: bytes | memoryview | Pieces
    status: int = 200
    content_type: str | None = JSON
    headers: Headers = ()
    # An error's code, for logs and metrics.
    code: str = ""


class Stream(ABC):
    """Has a connection to itself once its reply's head has gone. It must close that in the end."""

    @abstractmethod
    def open(self, transport: asyncio.Transport) -> None: ...

    @abstractmethod
    def lose(self) -> None:
        """The connection has gone, perhaps before `open`."""

    def receive(self, data: bytes) -> None:  # noqa: B027 (most have nothing to do)
        pass

    def next_second(self, draining: bool) -> None:  # noqa: B027
        pass


class StreamReply(Reply, kw_only=True):
    stream: Stream


class Queued(Struct):
    """A view's answer that `work` will give later, on the queue of this name."""

    queue: str
    work: Callable[[], Reply]


class OnLoop(Struct):
    """A view's answer that `start` sets about on the event loop. It is given what to tell."""

    start: Callable[[Callable[[Reply | BaseException], None]], None]


ViewResult: TypeAlias = Reply | Queued | OnLoop | Inference[Reply] | Inference[Queued]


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
    # A browser can add no header to a WebSocket's request, and applies no CORS to it.
    is_websocket: bool = False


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
    # Fetches the keys of its token's issuer. Until then, the request has not been authorised.
    awaits_keys: Callable[[], None] | None = None
    # HTTP/1.0 has none.
    takes_chunks: bool = True


def json_reply(content: Any, status: int = 200) -> Reply:
    return Reply(write_json(content), status)


def secret_of(request: Request) -> bytes | None:
    """The API key that it gives. A browser's WebSocket offers it as a subprotocol, as at OpenAI."""
    if given := request.headers.get(b"authorization"):
        return given[7:].strip() if given[:7].lower() == b"bearer " else b""
    if request.route.options.is_websocket:
        offered = _KEY_AS_SUBPROTOCOL.search(request.headers.get(b"sec-websocket-protocol", b""))
        return offered[1] if offered else None
    return None
