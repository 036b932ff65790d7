"""Kernels, routines, hooks and pinned fields mean what the same code means in Python."""

import ctypes
import gc
from typing import NamedTuple

import numpy as np
from numba import types

from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import hook, lean_kernel
from milliner_models.jit.pointers import Pinned


class Inner(NamedTuple):
    low: float
    bytes: np.ndarray


class Outer(NamedTuple):
    count: int
    inner: Inner
    found: np.ndarray


@routine()
def _clipped(value, low, high):
    return min(max(value, low), high)


@lean_kernel
def _fill(outer):
    for i in range(outer.count):
        outer.found[i] = _clipped(-np.int64(outer.inner.bytes[i]), outer.inner.low, -1)


def test_a_kernel_reads_fields_of_any_type_and_depth():
    for kind in (np.uint8, np.int32, np.uint8):
        outer = Outer(3, Inner(-200.5, np.array([0, 7, 255], kind)), np.zeros(4))
        _fill(Pinned(outer))
        assert outer.found.tolist() == [-1, -7, -200.5, 0]


@lean_kernel
def _scaled(values, factor: float):
    return values[0] * factor


def test_the_first_call_does_not_settle_the_types_of_later_ones():
    assert _scaled(np.array([3]), 2) == 6
    assert _scaled(np.array([3]), 0.5) == 1.5
    assert _scaled(np.array([0.5]), 0.5) == 0.25


def test_code_that_was_handed_out_outlives_the_loading_of_more():
    for_bytes = _scaled.compile((types.uint8[::1], types.float64))
    assert _scaled(np.array([3], np.int16), 2.0) == 6
    gc.collect()
    assert for_bytes(np.array([3], np.uint8), 2.0) == 6


@hook
def _put(outer, place, value):
    outer.found[place] = value


def test_a_hook_is_a_c_function():
    outer = Pinned(Outer(0, Inner(0.0, np.zeros(1)), np.zeros(2)))
    put = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    code = _put.compile((outer.numba_type, types.int64, types.int64))
    put(code.address)(outer.address, 1, 7)
    assert outer.fields.found.tolist() == [0, 7]
