"""Reading `bytes` eight at a time, as one 64-bit word. This is SWAR: SIMD within a register.

The first byte of the text is the lowest of the word. A test on all eight bytes at once leaves a
flag, which is a byte's top bit, in each byte that passes. The zero bits below the first flag then
say how many bytes come before it:

    text                   R   e   d   "   ,   "   a   g
    word, lowest first     52  65  64  22  2c  22  61  67
    flag_equal(QUOTE)      00  00  00  80  00  80  00  00     bytes_before_flag = 3
"""

from typing import Any

from numba import types
from numpy import uint64 as u64

from milliner_models.jit.compiling import I64, intrinsic, routine
from milliner_models.jit.pointers import start_of

WORD_BYTES, BYTE_BITS, WORD_BITS = 8, 8, 64


def in_every_byte(byte: int) -> u64:
    return u64(int.from_bytes([byte] * WORD_BYTES))


FLAGS = in_every_byte(0x80)
_ONES = in_every_byte(1)


@intrinsic
def byte_at(_: Any, text: Any, at: Any) -> Any:
    """`text[at]` as an int64, without the test for a negative index that slows every loop.

    Python ends every `bytes` with a zero, so `at` may be `len(text)`. No token contains a zero, so
    a walk by single bytes stops there with no check of its own.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = start_of(context, builder, signature.args[0], arguments[0])
        return builder.zext(builder.load(builder.gep(start, [arguments[1]])), I64)

    return types.int64(text, types.intp), generate


@intrinsic
def _load_word(_: Any, text: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = start_of(context, builder, signature.args[0], arguments[0])
        address = builder.bitcast(builder.gep(start, [arguments[1]]), I64.as_pointer())
        return builder.load(address, align=1)

    return types.uint64(text, types.intp), generate


@intrinsic
def bytes_before_flag(_: Any, flags: Any) -> Any:
    """Eight if there is no flag."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero_bits = builder.cttz(arguments[0], context.get_constant(types.boolean, False))
        return builder.udiv(zero_bits, I64(BYTE_BITS))

    return types.int64(types.uint64), generate


@routine(inline=True)
def word_at(text: bytes, at: int, end: int) -> Any:
    """The eight bytes from `at` on, with zeros in place of those from `end` on.

    `text` must have at least eight bytes.
    """
    last_word = len(text) - WORD_BYTES
    if at <= last_word:
        word = _load_word(text, at)
    else:
        # A load from `at` would pass the end of the text, so the last word is shifted instead.
        unwanted_bits = min(BYTE_BITS * (at - last_word), WORD_BITS - 1)
        word = _load_word(text, last_word) >> u64(unwanted_bits)
    if end - at < WORD_BYTES:
        word &= (u64(1) << u64(BYTE_BITS * (end - at))) - u64(1)
    return word


@routine(inline=True)
def flag_equal(word: Any, repeated: Any) -> Any:
    """Flags the first byte that the two words share. Any later flag may be false.

    The shared byte is zero in `different`, and only a zero gains a top bit when one is subtracted.
    It also borrows from the byte above it, which is why later flags cannot be trusted.
    """
    different = word ^ repeated
    return (different - _ONES) & ~different & FLAGS
