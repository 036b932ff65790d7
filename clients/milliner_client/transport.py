"""HTTP with kept-alive connections, timeouts and retries. Every route is safe to call twice."""

import itertools
import random
import time
from collections.abc import Mapping
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from milliner_client.errors import ServerError, ServerUnreachable
from milliner_models.errors import InvalidInput

T = TypeVar("T")

CONNECT_TIMEOUT = 5.0
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0
LONGEST_RETRY_AFTER = 60.0

_WORTH_RETRYING = {408, 429, 502, 503, 504}


class _Failure(msgspec.Struct):
    error: str
    code: str | None = None
    row: int | None = None
    field: str | None = None


class Transport:
    def __init__(self, url: str, headers: Mapping[str, str], timeout: float, retries: int) -> None:
        if not _is_http_url(url):
            raise InvalidInput(f"{url!r} is not a server's URL, such as http://127.0.0.1:8000.")
        self._url, self._timeout, self._retries = url.rstrip("/"), timeout, retries
        self.session = requests.Session()
        self.session.headers.update(headers)
        # Read once: requests would scan the environment for proxies on every call.
        settings = self.session.merge_environment_settings(self._url, {}, None, None, None)
        self.session.proxies, self.session.verify = settings["proxies"], settings["verify"]
        self.session.trust_env = False

    def call(
        self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> requests.Response:
        """GET, or POST if there is a body. Raises unless the reply is a success."""
        for attempt in itertools.count():
            pause = random.uniform(0, min(FIRST_PAUSE * 2**attempt, LONGEST_PAUSE))
            last = attempt >= self._retries
            try:
                reply = self._send(path, body, headers)
            except requests.RequestException as error:
                if last or isinstance(error, requests.exceptions.SSLError):
                    raise ServerUnreachable(self._unreachable(error)) from error
            else:
                if reply.ok and not reply.is_redirect:
                    break
                asked = _retry_after(reply)
                if last or reply.status_code not in _WORTH_RETRYING or asked > LONGEST_RETRY_AFTER:
                    raise _refusal(reply)
                pause += asked
            time.sleep(pause)
        return reply

    def _send(
        self, path: str, body: bytes | None, headers: Mapping[str, str] | None
    ) -> requests.Response:
        return self.session.request(
            "GET" if body is None else "POST",
            self._url + path,
            data=body,
            headers=headers,
            # The first limit also covers sending the body, which takes long on a slow link.
            timeout=(min(CONNECT_TIMEOUT + len(body or b"") / 1e4, self._timeout), self._timeout),
            allow_redirects=False,
        )

    def _unreachable(self, error: BaseException) -> str:
        while cause := error.__cause__ or error.__context__:
            error = cause
        return f"No reply from {urlsplit(self._url).netloc.rpartition('@')[2]}: {error}."


def decoded(reply: requests.Response, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(reply.content, type=kind)
    except msgspec.DecodeError as error:
        message = f"The reply is not a Milliner server's: {error}."
        raise ServerError(message, reply.status_code, code="unexpected_reply") from error


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _retry_after(reply: requests.Response) -> float:
    try:
        return Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0.0


def _refusal(reply: requests.Response) -> ServerError:
    try:
        failure = msgspec.json.decode(reply.content, type=_Failure)
    except msgspec.DecodeError:
        target = f" to {reply.headers['Location']}" if reply.is_redirect else ""
        failure = _Failure(f"The server answered {reply.status_code} {reply.reason}{target}.")
    return ServerError(
        failure.error, reply.status_code, code=failure.code, row=failure.row, field=failure.field
    )
