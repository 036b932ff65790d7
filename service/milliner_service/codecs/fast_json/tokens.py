"""Kernels that read JSON's strings and numbers from `bytes`, eight bytes at a time.

Python ends every `bytes` with a zero, which no token contains, so a walk by single bytes stops
there with no check of its own.
"""

from typing import Any

import numpy as np
from numba import types
from numpy import uint64 as u64

from milliner_models.jit.compiling import I64, int64, intrinsic, routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import start_of

QUOTE, BACKSLASH, MINUS, PLUS, POINT, ZERO, LETTER_E = b'"\\-+.0e'
COMMA, COLON, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b",:[]{}"

_EACH = 0x0101010101010101
_ONES, _TOPS = u64(_EACH), u64(0x80 * _EACH)
_QUOTES, _BACKSLASHES, _ZEROS = u64(QUOTE * _EACH), u64(BACKSLASH * _EACH), u64(ZERO * _EACH)
_PAST_NINE = u64(0x76 * _EACH)

_SCALES = np.array([10**count for count in range(9)], np.uint64)
# Below these, that many more digits still fit in 63 bits.
_ROOM = np.array([9 * 10 ** (18 - count) for count in range(9)], np.uint64)
_MOST_POWER = 64
_POWERS = np.array([float(f"1e{power}") for power in range(-_MOST_POWER, _MOST_POWER + 1)])


@intrinsic
def _load(_: Any, text: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = start_of(context, builder, signature.args[0], arguments[0])
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), I64.as_pointer())
        return builder.load(pointer, align=1)

    return types.uint64(text, types.intp), generate


@intrinsic
def _trailing_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), generate


@routine(inline=True)
def word_at(text: bytes, at: int, end: int) -> Any:
    """Eight bytes, the first lowest, with zeros from `end` on. `text` has at least eight."""
    last = len(text) - 8
    word = _load(text, at) if at <= last else _load(text, last) >> u64(min(8 * (at - last), 63))
    return word if end - at >= 8 else word & ((u64(1) << u64(8 * (end - at))) - u64(1))


@routine(inline=True)
def skip_space(text: bytes, at: int) -> int:
    while text[u64(at)] <= 32 and (0x100002600 >> text[u64(at)]) & 1:
        at += 1
    return at


@routine(inline=True)
def string_end(text: bytes, at: int) -> int:
    """The place of the quote that closes a string whose content starts at `at`, or -1."""
    while at < len(text):
        word = word_at(text, at, len(text))
        quotes, slashes = word ^ _QUOTES, word ^ _BACKSLASHES
        marks = (((quotes - _ONES) & ~quotes) | ((slashes - _ONES) & ~slashes)) & _TOPS
        if marks:
            at += int(_trailing_zeros(marks)) >> 3
            if text[u64(at)] == QUOTE:
                return at
            at += 2
        else:
            at += 8
    return -1


@routine(inline=True)
def _digits(text: bytes, at: int, whole: Any) -> tuple[int, Any]:
    """Append a run of digits to `whole`, which sticks at 2 ** 63 if they are too many."""
    while True:
        word = word_at(text, at, len(text)) ^ _ZEROS
        others = ((word + _PAST_NINE) | word) & _TOPS
        count = _trailing_zeros(others) >> 3
        if count == 0:
            return at, whole
        word <<= u64(64 - 8 * count)
        word = (word * u64(10) + (word >> u64(8))) & u64(0x00FF00FF00FF00FF)
        word = (word * u64(100) + (word >> u64(16))) & u64(0x0000FFFF0000FFFF)
        word = (word * u64(10_000) + (word >> u64(32))) & u64(0xFFFFFFFF)
        whole = whole * _SCALES[u64(count)] + word if whole < _ROOM[u64(count)] else u64(1 << 63)
        if count < 8:
            return at + count, whole
        at += 8


@routine(inline=True)
def number_at(text: bytes, at: int, offset: float) -> tuple[int, Any]:
    """Where a number ends, or -1 if there is none, and its value less `offset` as a float32.

    The value is NaN unless it is surely what a correctly rounded parse would lead to.
    """
    negative = text[u64(at)] == MINUS
    first = at + negative
    whole, power = u64(text[u64(first)]) - u64(ZERO), 0
    at = first + 1
    if whole > u64(9):
        return -1, np.float32(np.nan)
    if u64(text[u64(at)]) - u64(ZERO) <= u64(9):
        if whole == u64(0):
            return -1, np.float32(np.nan)
        at, whole = _digits(text, at, whole)
    if text[u64(at)] == POINT:
        first = at + 1
        at, whole = _digits(text, first, whole)
        power = first - at
    if at > first and text[u64(at)] | 32 == LETTER_E:
        sign = text[u64(at + 1)]
        first = at + 1 + (sign == MINUS) + (sign == PLUS)
        at, exponent = _digits(text, first, u64(0))
        power += int64(min(exponent, u64(1 << 40))) * (1 - 2 * (sign == MINUS))
    if at == first:
        return -1, np.float32(np.nan)
    if abs(power) > _MOST_POWER or whole >> u64(63):
        return at, np.float32(np.nan)
    value = np.float64(int64(whole) * (1 - 2 * negative)) * _POWERS[u64(power + _MOST_POWER)]
    # With a power of ten, three roundings have moved the value by less than this.
    doubt = value * (2.0**-50 if power else 0.0)
    low, high = np.float32(value - doubt - offset), np.float32(value + doubt - offset)
    return at, low if low == high and abs(low) < 3e38 else np.float32(np.nan)


@lean_kernel
def measure(text: bytes) -> tuple[int, int]:
    """How deeply JSON nests, and about how many values it has, without building any."""
    at = depth = deepest = values = 0
    while 0 <= at < len(text):
        byte = text[u64(at)]
        if byte == QUOTE:
            at = string_end(text, at + 1)
            at -= at < 0
        opens = byte | 32 == OPEN_OBJECT
        depth += opens - (byte | 32 == CLOSE_OBJECT)
        deepest, values, at = max(depth, deepest), values + opens + (byte == COMMA), at + 1
    return deepest, values
