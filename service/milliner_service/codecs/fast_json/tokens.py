"""JSON's punctuation, white space and strings.

Here and in the other kernels, `at` is a position in the text, and a span is `text[start:end]`.
"""

from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import lean_kernel
from milliner_service.codecs.fast_json.words import (
    WORD_BYTES,
    byte_at,
    bytes_before_flag,
    flag_equal,
    in_every_byte,
    word_at,
)

SPACE, TAB, RETURN, NEW_LINE = b" \t\r\n"
QUOTE, BACKSLASH, COMMA, COLON = b'"\\,:'
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"

# A routine gives this in place of a position when the text is not what it reads.
NO_MATCH = -1

_QUOTES, _BACKSLASHES = in_every_byte(QUOTE), in_every_byte(BACKSLASH)


@routine(inline=True)
def skip_space(text: bytes, at: int) -> int:
    while True:
        byte = byte_at(text, at)
        # The first test alone decides for nearly every byte.
        if byte > SPACE or (byte != SPACE and byte != NEW_LINE and byte != RETURN and byte != TAB):
            return at
        at += 1


@routine(inline=True)
def closing_quote(text: bytes, at: int) -> int:
    """Where the string whose content starts at `at` is closed, or NO_MATCH."""
    while at < len(text):
        word = word_at(text, at, len(text))
        flags = flag_equal(word, _QUOTES) | flag_equal(word, _BACKSLASHES)
        if flags:
            at += int64(bytes_before_flag(flags))
            if byte_at(text, at) == QUOTE:
                return at
            at += 2  # This skips the backslash and the byte that it escapes.
        else:
            at += WORD_BYTES
    return NO_MATCH


@lean_kernel
def depth_and_size(text: bytes) -> tuple[int, int, int]:
    """How deeply JSON nests, about how many values it has, and how many lists and objects."""
    at = depth = deepest = values = containers = 0
    while at < len(text):
        byte = byte_at(text, at)
        if byte == QUOTE:
            at = closing_quote(text, at + 1)
            if at == NO_MATCH:
                break
        elif byte == COMMA:
            values += 1
        elif byte in (OPEN_LIST, OPEN_OBJECT):
            values += 1
            containers += 1
            depth += 1
            deepest = max(depth, deepest)
        elif byte in (CLOSE_LIST, CLOSE_OBJECT):
            depth -= 1
        at += 1
    return deepest, values, containers
