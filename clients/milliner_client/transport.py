"""HTTP with kept-alive connections, timeouts and retries. Every route is safe to call twice."""

import contextlib
import functools
import itertools
import random
import ssl
import time
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast
from urllib.parse import urlsplit

import msgspec
import requests
from requests.utils import DEFAULT_CA_BUNDLE_PATH
from urllib3 import BaseHTTPResponse, HTTPResponse, Retry, Timeout
from urllib3.exceptions import HTTPError, InvalidHeader, SSLError

from milliner_client.errors import ServerError, ServerUnreachable
from milliner_models.errors import InvalidInput
from milliner_models.system.garbage_collection import collector_paused

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

T = TypeVar("T")

CONNECT_TIMEOUT = 5.0
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0
LONGEST_RETRY_AFTER = 60.0

_WORTH_RETRYING = {408, 429, 502, 503, 504}
_ONCE = Retry(False, respect_retry_after_header=False)


class OpenAiError(msgspec.Struct):
    message: str
    code: str | None = None
    param: str | None = None

    def raised(self, status: int = 0) -> ServerError:
        return ServerError(self.message, status, code=self.code, field=self.param)


class _Failure(msgspec.Struct):
    error: str | OpenAiError
    code: str | None = None
    row: int | None = None
    field: str | None = None


class _Route(NamedTuple):
    pool: Any
    # What comes before a path in a request: the whole URL, if a proxy is to forward it.
    prefix: str
    headers: dict[str, str]


class Transport:
    """requests finds the way to the server once, with the environment's proxies and certificates.

    Calls go straight to its pool of connections, which halves what each one costs.
    """

    def __init__(self, url: str, headers: Mapping[str, str], timeout: float, retries: int) -> None:
        if not _is_http_url(url):
            raise InvalidInput(f"{url!r} is not a server's URL, such as http://127.0.0.1:8000.")
        self._url, self._timeout, self._retries = url.rstrip("/"), timeout, retries
        self._headers, self._adapter = headers, requests.adapters.HTTPAdapter()

    def close(self) -> None:
        if route := vars(self).pop("_route", None):
            route.pool.close()
        self._adapter.close()

    def call(
        self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> BaseHTTPResponse:
        """GET, or POST if there is a body. Raises unless the reply is a success."""
        return self._retried(lambda: self._send(path, body, headers or {}))

    def lines(
        self, path: str, body: bytes, headers: Mapping[str, str]
    ) -> Generator[bytes, None, None]:
        """A reply's lines as they come. They stop early if the connection is lost."""
        reply = self._retried(lambda: self._send(path, body, headers, whole=False))
        with contextlib.closing(reply), contextlib.suppress(HTTPError, OSError):
            yield from reply

    def websocket(self, path: str) -> "ClientConnection":
        from websockets.exceptions import InvalidHandshake, InvalidStatus
        from websockets.sync.client import connect

        def opened() -> "ClientConnection | BaseHTTPResponse":
            url, tls = f"ws{self._url[4:]}{path}", None
            if url.startswith("wss"):
                trusted = self._environment["verify"]
                trusted = DEFAULT_CA_BUNDLE_PATH if trusted is True else trusted
                places = (None, trusted) if Path(trusted).is_dir() else (trusted, None)
                tls = ssl.create_default_context(cafile=places[0], capath=places[1])
            try:
                # The server stops reading while it is behind, so a ping may wait long.
                return connect(
                    url,
                    ssl=tls,
                    additional_headers=dict(self._headers),
                    open_timeout=self._timeout,
                    ping_timeout=self._timeout,
                )
            except InvalidStatus as error:
                given = error.response
                return HTTPResponse(
                    bytes(given.body), dict(given.headers.raw_items()), given.status_code
                )
            except InvalidHandshake as error:
                raise OSError(str(error)) from None

        return cast("ClientConnection", self._retried(opened))

    def _retried(self, send: Callable[[], T]) -> T:
        for attempt in itertools.count():
            last, asked = attempt >= self._retries, 0.0
            try:
                reply = send()
            except (HTTPError, OSError) as error:
                if last or isinstance(error, SSLError | ssl.SSLError):
                    raise ServerUnreachable(self._unreachable(error)) from error
            else:
                if not isinstance(reply, BaseHTTPResponse) or _is_success(reply):
                    break
                asked = _retry_after(reply)
                if last or reply.status not in _WORTH_RETRYING or asked > LONGEST_RETRY_AFTER:
                    raise _refusal(reply)
                reply.drain_conn()
            time.sleep(asked + random.uniform(0, min(FIRST_PAUSE * 2**attempt, LONGEST_PAUSE)))
        return reply

    @functools.cached_property
    def _environment(self) -> Mapping[str, Any]:
        with requests.Session() as session:
            return session.merge_environment_settings(self._url, {}, None, None, None)

    @functools.cached_property
    def _route(self) -> _Route:
        adapter, headers = self._adapter, {"Accept-Encoding": "gzip", **self._headers}
        request = requests.Request("GET", f"{self._url}/", headers).prepare()
        proxies, verify = dict(self._environment["proxies"]), self._environment["verify"]
        pool = adapter.get_connection_with_tls_context(request, verify, proxies)
        adapter.cert_verify(pool, self._url, verify, None)  # type: ignore[no-untyped-call]
        prefix = adapter.request_url(request, proxies)
        return _Route(pool, prefix.rstrip("/"), dict(request.headers))

    def _send(
        self, path: str, body: bytes | None, headers: Mapping[str, str], whole: bool = True
    ) -> BaseHTTPResponse:
        pool, prefix, usual_headers = self._route
        # The first limit also covers sending the body, which takes long on a slow link.
        sending = min(CONNECT_TIMEOUT + len(body or b"") / 1e4, self._timeout)
        return pool.urlopen(  # type: ignore[no-any-return]
            "GET" if body is None else "POST",
            prefix + path,
            body,
            {**usual_headers, **headers},
            retries=_ONCE,
            redirect=False,
            preload_content=whole,
            assert_same_host=False,
            timeout=Timeout(connect=sending, read=self._timeout),
        )

    def _unreachable(self, error: BaseException) -> str:
        while cause := error.__cause__ or error.__context__:
            error = cause
        return f"No reply from {urlsplit(self._url).netloc.rpartition('@')[2]}: {error}."


def decoded(content: bytes, kind: type[T]) -> T:
    try:
        with collector_paused():
            return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        message = f"The reply is not a Milliner server's: {error}."
        raise ServerError(message, 200, code="unexpected_reply") from error


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _is_success(reply: BaseHTTPResponse) -> bool:
    return reply.status < 400 and not reply.get_redirect_location()


def _retry_after(reply: BaseHTTPResponse) -> float:
    try:
        return Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0.0


def _refusal(reply: BaseHTTPResponse) -> ServerError:
    try:
        failure = msgspec.json.decode(reply.data, type=_Failure)
    except msgspec.DecodeError:
        target = f" to {location}" if (location := reply.get_redirect_location()) else ""
        failure = _Failure(f"The server answered {reply.status} {reply.reason}{target}.")
    if isinstance(failure.error, OpenAiError):
        return failure.error.raised(reply.status)
    return ServerError(
        failure.error, reply.status, code=failure.code, row=failure.row, field=failure.field
    )
