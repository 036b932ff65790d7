"""Bodies that come compressed."""

import zlib

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.system.memory import reserve
from milliner_service.http.error_replies import BadHttp

# zlib copies whatever it does not take, so it gets a little at a time.
_TAKEN_AT_ONCE, _GIVEN_AT_ONCE = 64 * 1024, 256 * 1024
# Deflate can do no better.
_MOST_RATIO = 1032


def inflated(body: bytes, header: bytes, limit: int) -> bytes:
    encoding = header.decode("latin-1").strip().lower()
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "x-gzip", "deflate"):
        message = f"The content encoding {encoding[:40]!r} is not gzip or deflate."
        raise BadHttp(415, "unsupported_encoding", message)
    # The pieces, and the whole. Joining them, unlike writing them to a buffer, frees the GIL.
    reserve(2 * min(limit, _MOST_RATIO * len(body)), "its inflated body")
    inflater, pieces = zlib.decompressobj(zlib.MAX_WBITS | 32), []
    start, size, step = 0, 0, min(_GIVEN_AT_ONCE, limit + 1)
    try:
        while not inflater.eof:
            if not (given := inflater.unconsumed_tail):
                given = body[start : (start := start + _TAKEN_AT_ONCE)]
            piece = inflater.decompress(given, step)
            if not (piece or given):
                break
            if (size := size + len(piece)) > limit:
                raise TooLarge(f"Once inflated, the body is over the limit of {limit:,} bytes.")
            pieces.append(piece)
    except zlib.error:
        pass
    if not inflater.eof or inflater.unused_data or start < len(body):
        raise InvalidInput(f"The body is not one whole {encoding} stream.", code="invalid_body")
    return b"".join(pieces)
