"""Measures JSON before it is parsed, and never makes the event loop wait for a compiler."""

import re
from collections.abc import Callable

import numpy as np

from milliner_service.codecs.scanner import QUICK_BYTES

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
# An opening bracket becomes 1 and a closing one -1, as int8. All other bytes are deleted.
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_OTHERS = bytes(byte for byte in range(256) if byte not in b"[{]}")

_kernel: Callable[[bytes], tuple[int, int, int]] | None = None


def measure(body: bytes) -> tuple[int, int, int]:
    """How deeply JSON nests, about how many values it has, and how many lists and objects."""
    if _kernel is None and len(body) <= QUICK_BYTES:
        return measure_plainly(body)
    return (_kernel or load_kernel())(body)


def measure_plainly(body: bytes) -> tuple[int, int, int]:
    bare = _STRING.sub(b"", body)
    steps = np.frombuffer(bare.translate(_STEPS, _OTHERS), np.int8)
    containers = int(np.count_nonzero(steps > 0))
    return int(steps.cumsum().max(initial=0)), bare.count(b",") + containers, containers


def load_kernel() -> Callable[[bytes], tuple[int, int, int]]:
    """From now on, it measures every body."""
    global _kernel
    from milliner_service.codecs.fast_json.tokens import depth_and_size

    depth_and_size(b"")  # This loads or compiles it.
    _kernel = depth_and_size
    return depth_and_size
