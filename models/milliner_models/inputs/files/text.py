"""A stream of text in some encoding -> blocks of UTF-8."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from milliner_models.columns.table import shown
from milliner_models.errors import InvalidInput
from milliner_models.inputs import limits

BLOCK_BYTES, _COPIED_AT_ONCE = 8 << 20, 1 << 19

# Left free to choose among all encodings, the detector misreads short Western text. Of those
# that it finds possible the first wins, since almost any bytes are possible as Windows-1252.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ACCENTED_CELL = re.compile(r'[^\0-\x1f,;|"]{0,20}[^\0-\x7f][^\0-\x1f,;|"]{0,20}')
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


def next_block(stream: IO[bytes]) -> bytes:
    """A file on disk is read up to the end of a line, which spares copying the block again."""
    size = BLOCK_BYTES
    if type(stream) is io.BytesIO and size > _COPIED_AT_ONCE:
        # This may be a request. Unlike one long read, a join lets other threads run meanwhile.
        return b"".join([stream.read(_COPIED_AT_ONCE) for _ in range(size // _COPIED_AT_ONCE)])
    if isinstance(stream, io.BufferedReader) and stream.seekable():
        start = stream.tell()
        stream.seek(start + size)
        line = stream.readline(1 << 16)
        # In UTF-16 the byte of a line feed is half a character.
        size += 0 if b"\0" in line else len(line)
        stream.seek(start)
    return stream.read(size)


def utf8_blocks(
    head: bytes, rest: IO[bytes], encoding: str | None, notes: list[str]
) -> Iterator[bytes]:
    """If the text is not Unicode and no encoding is named, a note says how it was read."""
    blocks = _recoded(head, rest, encoding, notes)
    yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    yield from blocks


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Each block ends at the end of a line, the last included. Line ends stay as they are."""
    held: list[bytes] = []
    for block in blocks:
        end = block.rfind(b"\n") + 1
        # A last carriage return waits, since its line feed may open the next block.
        end = max(end, block.rfind(b"\r", end, -1) + 1)
        first_line = sum(map(len, held)) + _first_line_end(block)
        limits.check(first_line, limits.ROW_BYTES, "bytes in a row")
        if end:
            yield b"".join([*held, block if end == len(block) else memoryview(block)[:end]])
            held = []
        if end < len(block):
            held.append(block[end:])
    # Old Windows programs end a file with Ctrl-Z.
    if last := b"".join(held).rstrip(b"\x1a"):
        yield last + b"\n"


def count(block: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`, in pieces that stay in the processor's cache."""
    data, byte, step = np.frombuffer(block, np.uint8), ord(character), 1 << 17
    return sum(
        int(np.count_nonzero(data[at : at + step] == byte)) for at in range(0, len(data), step)
    )


def _first_line_end(block: bytes) -> int:
    """A regular expression would keep the GIL for a hundred times as long."""
    end = len(block)
    for line_end in b"\n\r":
        end = end if (found := block.find(line_end, 0, end)) < 0 else found
    return end


def _recoded(
    block: bytes, rest: IO[bytes], encoding: str | None, notes: list[str]
) -> Iterator[bytes]:
    line = 1
    # Plain ASCII reads the same in every usual encoding, so the choice waits for other bytes.
    while block and encoding is None and block.isascii():
        yield block
        line += count(block, "\n")
        block = next_block(rest)
    if not block:
        return
    encoding = encoding or _detected(block, line, notes)
    try:
        "".encode(encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
        while block:
            yield (recoded := decoder.decode(block).encode())
            line += count(recoded, "\n")
            block = rest.read(BLOCK_BYTES)
        decoder.decode(b"", final=True)
    except LookupError:
        raise InvalidInput(f"There is no text encoding called {encoding!r}.") from None
    except UnicodeError as error:
        start = error.start if isinstance(error, UnicodeDecodeError) else 0
        where = _cell_at(getattr(error, "object", block), start, line, encoding)
        raise InvalidInput(
            f"The file is not all {encoding} text: {where}. Name its encoding with --encoding."
        ) from error


def _detected(block: bytes, line: int, notes: list[str]) -> str:
    from charset_normalizer import from_bytes

    # A full block may end in the middle of a character.
    sample = block if len(block) < BLOCK_BYTES or b"\0" in block else block.rpartition(b"\n")[0]
    matches = from_bytes(sample or block, cp_isolation=_USUAL_ENCODINGS, threshold=10.0)
    possible = [name for match in matches for name in match.could_be_from_charset]
    if not possible:
        utf8, windows = (_first_fault(block, line, name) for name in ("utf_8", "cp1252"))
        raise InvalidInput(
            f"The file is neither UTF-8 ({utf8}) nor Windows-1252 ({windows}). "
            "Mend that line, or name the file's encoding with --encoding."
        )
    encoding = min(possible, key=_USUAL_ENCODINGS.index)
    if encoding == "cp1252":
        start = next(_NOT_ASCII.finditer(block)).start()
        notes.append(
            f"The file is not UTF-8 ({_first_fault(block, line, 'utf_8')}), so it was read as "
            f"Windows-1252: {_cell_at(block, start, line, encoding)}. If that is garbled, name "
            "its encoding with --encoding (such as cp1250, cp1251, gbk, big5, cp932 or cp949)."
        )
    return encoding


def _first_fault(block: bytes, line: int, encoding: str) -> str:
    try:
        block.decode(encoding)
    except UnicodeDecodeError as error:
        return _cell_at(block, error.start, line, encoding)
    return "it does not read as text"


def _cell_at(block: bytes, start: int, line: int, encoding: str) -> str:
    """Says which line has the byte at `start`, and shows the cell around it."""
    before = block[:start].decode(encoding, "replace")
    near = block[: start + 80].decode(encoding, "replace")
    cell = _ACCENTED_CELL.search(near, max(len(before) - 20, before.rfind("\n") + 1))
    line += before.count("\n")
    return f"line {line} has {shown(cell[0] if cell else near[len(before) :])}"
