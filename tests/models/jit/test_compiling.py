"""Routines and pinned fields mean what the same code means in Python."""

from typing import NamedTuple

import numba
import numpy as np

from milliner_models.jit.compiling import Lean, routine
from milliner_models.jit.pointers import Pinned


class Inner(NamedTuple):
    low: float
    bytes: np.ndarray


class Outer(NamedTuple):
    count: int
    inner: Inner
    found: np.ndarray


@routine()
def _clipped(value: int, low, high):
    return min(max(value, low), high)


def _fill(outer):
    for i in range(outer.count):
        outer.found[i] = _clipped(-int(outer.inner.bytes[i]), outer.inner.low, -1)


def test_a_lean_kernel_reads_fields_of_any_type_and_depth():
    fill = numba.njit(pipeline_class=Lean, _nrt=False)(_fill)
    for kind in (np.uint8, np.int32):
        outer = Outer(3, Inner(-200.5, np.array([0, 7, 255], kind)), np.zeros(4))
        fill(Pinned(outer))
        assert outer.found.tolist() == [-1, -7, -200.5, 0]
