"""A row's gradient and hessian as two whole numbers in one int64.

     63                 32 31                  0
    +---------------------+---------------------+
    |  gradient (signed)  |  hessian (from 0)   |
    +---------------------+---------------------+

One addition of such words sums both halves, and one subtraction takes both away. Whole numbers add
to the same total in any order, which is why the number of threads cannot change a model.

CART uses the same words: its gradient is a row's weighted target, and its hessian is the weight.
"""

import numpy as np

from milliner_models.jit.compiling import routine

HESSIAN_BITS = 32
# A scaled total is at most this. A half could hold twice as much, which leaves room for rounding.
LARGEST_SUM = 2.0**30

_HESSIAN_MASK = (1 << HESSIAN_BITS) - 1
_FLOAT64_EXPONENT = 0x7FF << 52
# Dividing `LARGEST_SUM` by much less than this would overflow.
_SMALLEST_TOTAL = 1e-290


@routine()
def scale_for(total: float) -> float:
    """The largest power of two that keeps magnitudes with this total within `LARGEST_SUM`."""
    bits = np.float64(LARGEST_SUM / max(total, _SMALLEST_TOTAL)).view(np.int64)
    return float(np.int64(bits & _FLOAT64_EXPONENT).view(np.float64))


@routine()
def pack(gradient: float, hessian: float, weight: float) -> int:
    """The word for a row whose gradient and hessian are already scaled.

    They are rounded before they are weighted, so that a whole weight is exactly that many rows.
    A row with any weight has a hessian of at least 1, so no bin with such a row sums to 0.
    """
    high = np.int32(np.rint(np.rint(gradient) * np.float64(weight)))
    low = np.int32(np.rint(max(np.rint(hessian), np.float32(1)) * np.float64(weight)))
    return int((np.int64(high) << HESSIAN_BITS) + max(np.int64(low), 1 if weight > 0 else 0))


@routine()
def gradient_of(packed: int) -> int:
    return packed >> HESSIAN_BITS


@routine()
def hessian_of(packed: int) -> int:
    return packed & _HESSIAN_MASK
