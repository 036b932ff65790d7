"""What RFC 9112 asks of a request's head, beyond what llhttp checks."""

import re

from milliner_service.http.error_replies import BadHttp
from milliner_service.settings import MAX_HEAD_BYTES, MAX_HEADERS

# Repeated headers are joined with a comma, so two hosts never match.
_HOST = re.compile(rb"(?:\[[\w:.%~-]+\]|[\w.%~!$&'()*+;=-]*)(?::\d*)?")
_ABSOLUTE_URL = re.compile(rb"https?://([^/?#]*)", re.IGNORECASE)


def check_head(url: bytes, version: str, headers: dict[bytes, bytes]) -> bytes:
    """Gives the host that the request is for, and makes that its header."""
    if not version.startswith("1."):
        raise BadHttp(505, "invalid_http", f"This server speaks HTTP/1.1, not HTTP/{version}.")
    if (framing := headers.get(b"transfer-encoding")) is not None:
        if version == "1.0":
            raise not_http("HTTP/1.0 has no transfer encodings")
        if framing.strip().lower() != b"chunked":
            raise not_http("the only transfer encoding that is taken is chunked")
    if b"host" not in headers and version != "1.0":
        raise not_http("it has no Host header")
    hosts = [headers.get(b"host", b"").rstrip(b" \t")]
    # A URL that names a host overrules the header.
    if absolute := _ABSOLUTE_URL.match(url):
        hosts.append(absolute[1])
    if not all(map(_HOST.fullmatch, hosts)):
        raise not_http("it must have one Host header, with one host in it")
    headers[b"host"] = hosts[-1]
    return hosts[-1]


def check_size(headers: dict[bytes, bytes]) -> None:
    if len(headers) > MAX_HEADERS or size_of(headers) > MAX_HEAD_BYTES:
        raise head_too_large()


def size_of(headers: dict[bytes, bytes]) -> int:
    return sum(len(name) + len(value) + 4 for name, value in headers.items())


def head_too_large() -> BadHttp:
    message = f"The headers are over the limit of {MAX_HEAD_BYTES:,} bytes or {MAX_HEADERS} names."
    return BadHttp(431, "too_large", message)


def not_http(problem: str) -> BadHttp:
    return BadHttp(400, "invalid_http", f"The request is not valid HTTP/1.1: {problem}.")
