"""NumPy arrays in JSON: small ones as readable lists, large ones as base64 buffers."""

import math
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from milliner_models.errors import require

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

READABLE_SIZE = 64

_DType = Literal[
    "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64"
]


class _Stored(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    dtype: _DType
    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(max_length=8)]
    values: list[bool | int | float] | None = None
    base64: bytes | None = None


def encode_array(array: Array) -> object:
    stored: dict[str, object] = {"dtype": array.dtype.name, "shape": array.shape}
    # JSON has no NaN or infinity.
    if array.size <= READABLE_SIZE and np.isfinite(array).all():
        return stored | {"values": array.ravel().tolist()}
    return stored | {"base64": array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()}


def decode_array(encoded: object) -> Array:
    stored = msgspec.convert(encoded, _Stored)
    dtype = np.dtype(stored.dtype).newbyteorder("<")
    if stored.base64 is not None:
        # Copied because numba compiles a second kernel for read-only arrays.
        flat = np.frombuffer(stored.base64, dtype).astype(stored.dtype)
    else:
        with np.errstate(all="raise"):
            flat = np.array(stored.values or [], stored.dtype)
    require(flat.size == math.prod(stored.shape), "an array's size differs from its shape")
    return flat.reshape(stored.shape)
