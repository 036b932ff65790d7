"""HTTP with kept-alive connections, timeouts and retries. Every route is safe to call twice."""

import functools
import itertools
import random
import time
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from urllib3 import BaseHTTPResponse, Retry, Timeout
from urllib3.exceptions import HTTPError, InvalidHeader, SSLError

from milliner_client.errors import ServerError, ServerUnreachable
from milliner_models.errors import InvalidInput
from milliner_models.system.garbage_collection import collector_paused

T = TypeVar("T")

CONNECT_TIMEOUT = 5.0
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0
LONGEST_RETRY_AFTER = 60.0

_WORTH_RETRYING = {408, 429, 502, 503, 504}
_ONCE = Retry(False, respect_retry_after_header=False)


class _Failure(msgspec.Struct):
    error: str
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
        for attempt in itertools.count():
            last, asked = attempt >= self._retries, 0.0
            try:
                reply = self._send(path, body, headers or {})
            except (HTTPError, OSError) as error:
                if last or isinstance(error, SSLError):
                    raise ServerUnreachable(self._unreachable(error)) from error
            else:
                if reply.status < 400 and not reply.get_redirect_location():
                    break
                asked = _retry_after(reply)
                if last or reply.status not in _WORTH_RETRYING or asked > LONGEST_RETRY_AFTER:
                    raise _refusal(reply)
            time.sleep(asked + random.uniform(0, min(FIRST_PAUSE * 2**attempt, LONGEST_PAUSE)))
        return reply

    @functools.cached_property
    def _route(self) -> _Route:
        adapter, headers = self._adapter, {"Accept-Encoding": "gzip", **self._headers}
        request = requests.Request("GET", f"{self._url}/", headers).prepare()
        with requests.Session() as session:
            found = session.merge_environment_settings(self._url, {}, None, None, None)
        proxies, verify = dict(found["proxies"]), found["verify"]
        pool = adapter.get_connection_with_tls_context(request, verify, proxies)
        adapter.cert_verify(pool, self._url, verify, None)  # type: ignore[no-untyped-call]
        prefix = adapter.request_url(request, proxies)
        return _Route(pool, prefix.rstrip("/"), dict(request.headers))

    def _send(self, path: str, body: bytes | None, headers: Mapping[str, str]) -> BaseHTTPResponse:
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
    return ServerError(
        failure.error, reply.status, code=failure.code, row=failure.row, field=failure.field
    )
