"""A number in JSON's grammar -> float32.

The digits are gathered into a whole number, the significand, which a power of ten then scales:
-12.5e3 is -125 * 10 ** 2. That is not always the nearest float64, but it nearly always rounds to
the same float32. The few numbers for which it may not are left to Python.
"""

from typing import Any

import numpy as np
from numpy import uint64 as u64

from milliner_models.jit.compiling import int64, routine
from milliner_service.codecs.fast_json.tokens import NO_MATCH
from milliner_service.codecs.fast_json.words import (
    BYTE_BITS,
    FLAGS,
    WORD_BYTES,
    byte_at,
    bytes_before_flag,
    in_every_byte,
    word_at,
)

MINUS, PLUS, POINT, ZERO, NINE, SMALL_E, CAPITAL_E = b"-+.09eE"
NAN = np.float32(np.nan)

_ZEROS = in_every_byte(ZERO)
# Adding this to a byte sets its top bit if the byte is over nine.
_OVER_NINE = in_every_byte(0x80 - 10)
_LOW_OF_16, _LOW_OF_32, _LOW_OF_64 = map(u64, (0x00FF00FF00FF00FF, 0x0000FFFF0000FFFF, 0xFFFFFFFF))

# Both are indexed by a count of digits. A significand below the limit can take that many more and
# still fit in an int64.
_SCALES = np.array([10**count for count in range(WORD_BYTES + 1)], np.int64)
_LIMITS = np.array([9 * 10 ** (18 - count) for count in range(WORD_BYTES + 1)], np.int64)
_TOO_LONG = 2**63 - 1

_MAX_POWER, _MAX_EXPONENT = 64, 2**40
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(-_MAX_POWER, _MAX_POWER + 1)])
# The significand, the power and their product are each rounded, by less than this share in all.
_RELATIVE_ERROR = 2.0**-50
_NEAR_OVERFLOW = 3e38


@routine(inline=True)
def read_number(text: bytes, at: int, offset: float) -> tuple[int, Any]:
    """Where a number ends, or NO_MATCH, and its value less `offset` as a float32.

    The value is NaN unless it is surely what Python's `float` would lead to.
    """
    # Signs fall at random, so a branch on them would often be mispredicted.
    negative = byte_at(text, at) == MINUS
    at, sign = at + negative, 1 - 2 * negative

    if not ZERO <= byte_at(text, at) <= NINE:
        return NO_MATCH, NAN
    significand, power = byte_at(text, at) - ZERO, 0
    at += 1
    if ZERO <= byte_at(text, at) <= NINE:
        if significand == 0:  # JSON allows no leading zero.
            return NO_MATCH, NAN
        at, significand = _append_digits(text, at, significand)

    if byte_at(text, at) == POINT:
        start = at + 1
        at, significand = _append_digits(text, start, significand)
        if at == start:
            return NO_MATCH, NAN
        power = start - at

    if byte_at(text, at) in (SMALL_E, CAPITAL_E):
        mark = byte_at(text, at + 1)
        start = at + 2 if mark in (MINUS, PLUS) else at + 1
        at, exponent = _append_digits(text, start, 0)
        if at == start:
            return NO_MATCH, NAN
        exponent = min(exponent, _MAX_EXPONENT)
        power += -exponent if mark == MINUS else exponent

    if significand == _TOO_LONG or abs(power) > _MAX_POWER:
        return at, NAN
    value = np.float64(sign * significand) * _POWERS_OF_TEN[u64(power + _MAX_POWER)]
    # With no power of ten there is one rounding, and it is the one that Python makes.
    error = value * (_RELATIVE_ERROR if power else 0.0)
    low, high = np.float32(value - error - offset), np.float32(value + error - offset)
    if low == high and abs(low) < _NEAR_OVERFLOW:
        return at, low
    return at, NAN


@routine(inline=True)
def _append_digits(text: bytes, at: int, number: int) -> tuple[int, int]:
    """Where a run of digits ends, and `number` with them appended, or _TOO_LONG.

    Up to eight digits are converted at once, by joining neighbours three times:

        text                     1   2   3   4   5   ,   "   a
        shifted to the top       0   0   0   1   2   3   4   5     a digit in every 8 bits
        times 10, plus the next    0       1      23      45       two in every 16
        times 100, plus the next       1             2345          four in every 32
        times 10,000, plus the next          12345
    """
    while True:
        digits = word_at(text, at, len(text)) ^ _ZEROS
        count = bytes_before_flag(((digits + _OVER_NINE) | digits) & FLAGS)
        if count == 0:
            return at, number
        digits <<= u64(BYTE_BITS * (WORD_BYTES - count))
        twos = (digits * u64(10) + (digits >> u64(8))) & _LOW_OF_16
        fours = (twos * u64(100) + (twos >> u64(16))) & _LOW_OF_32
        eight = (fours * u64(10_000) + (fours >> u64(32))) & _LOW_OF_64
        if number < _LIMITS[u64(count)]:
            number = number * _SCALES[u64(count)] + int64(eight)
        else:
            number = _TOO_LONG
        if count < WORD_BYTES:
            return at + count, number
        at += WORD_BYTES
