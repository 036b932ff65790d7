"""A stream of text in some encoding -> blocks of UTF-8 that end at the end of a line."""

import codecs
from collections.abc import Iterator
from typing import IO

from milliner_models.errors import InvalidInput
from milliner_models.inputs import limits

BLOCK_BYTES = 8 << 20

# Left free to choose among all encodings, the detector misreads short Western text. Of those
# that it finds possible the first wins, since almost any bytes are possible as Windows-1252.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
ENCODING_ADVICE = "If it is a table in another encoding, name that with --encoding."


def text_blocks(head: bytes, rest: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    """Every line ends in a line feed, the last included."""
    held, first = b"", True
    for block in _recoded(head, rest, encoding):
        if first:
            block, first = block.removeprefix(codecs.BOM_UTF8), False
        if b"\r" in block or held.endswith(b"\r"):
            block, held = held + block, b""
            # A last carriage return waits, since its line feed may open the next block.
            body = block.removesuffix(b"\r")
            block = body.replace(b"\r\n", b"\n").replace(b"\r", b"\n") + block[len(body) :]
        end = block.rfind(b"\n") + 1
        first_line = len(held) + (block.find(b"\n") if end else len(block))
        limits.check(first_line, limits.ROW_BYTES, "bytes in a row")
        if end:
            yield b"".join((held, memoryview(block)[:end]))
        held = block[end:] if end else held + block
    # Old Windows programs end a file with Ctrl-Z.
    if held := held.rstrip(b"\r\x1a"):
        yield held + b"\n"


def _recoded(block: bytes, rest: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    # Plain ASCII reads the same in every usual encoding, so the choice waits for other bytes.
    while block and encoding is None and block.isascii():
        yield block
        block = rest.read(BLOCK_BYTES)
    if not block:
        return
    encoding = encoding or _detected(block)
    try:
        "".encode(encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
        while block:
            yield decoder.decode(block).encode()
            block = rest.read(BLOCK_BYTES)
        decoder.decode(b"", final=True)
    except LookupError:
        raise InvalidInput(f"There is no text encoding called {encoding!r}.") from None
    except UnicodeError as error:
        raise InvalidInput(f"The file is not all {encoding} text. {ENCODING_ADVICE}") from error


def _detected(block: bytes) -> str:
    from charset_normalizer import from_bytes

    # A full block may end in the middle of a character.
    sample = block if len(block) < BLOCK_BYTES or b"\0" in block else block.rpartition(b"\n")[0]
    matches = from_bytes(sample or block, cp_isolation=_USUAL_ENCODINGS, threshold=10.0)
    possible = [name for match in matches for name in match.could_be_from_charset]
    if not possible:
        raise InvalidInput(f"The file is not UTF-8, UTF-16 or Windows-1252 text. {ENCODING_ADVICE}")
    return min(possible, key=_USUAL_ENCODINGS.index)
