"""Makes glibc's malloc give freed memory back to the system. With any other, this does nothing."""

import ctypes
import functools
import platform

# From <malloc.h>.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_little_free_memory() -> None:
    """Left alone, both thresholds rise with use, until each thread's arena keeps 64 MiB."""
    if glibc := _glibc():
        glibc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        glibc.mallopt(_M_TRIM_THRESHOLD, 8 << 20)


def return_free_memory() -> None:
    """Also what lies between blocks that are in use. It takes milliseconds, without the GIL."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
