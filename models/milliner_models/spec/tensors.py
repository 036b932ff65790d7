"""Tensors as the Open Inference Protocol names them, and values checked into them."""

from typing import Any

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification
from milliner_models.spec.strings import well_formed

DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    "BYTES": np.dtype(object),
}
DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}


def labels_of(output: Classification) -> Array:
    return np.array(output.classes, object if isinstance(output.classes[0], str) else None)


def bad_tensor(name: str, problem: str) -> InvalidInput:
    message = f"The tensor {name[:100]!r} {problem}."
    return InvalidInput(message, code="invalid_tensor", field=name[:100])


def as_tensor(values: Any, datatype: str, name: str) -> Array:
    """Nested lists or an array, as this datatype. Only a float may be rounded; null is NaN."""
    dtype = DTYPES[datatype]
    try:
        if dtype.kind == "O":
            return _texts(np.asarray(values, object))
        if dtype.kind == "f":
            with np.errstate(over="raise"):
                return np.asarray(values, dtype)
        given = values if isinstance(values, np.ndarray) else np.array(values, object)
        with np.errstate(invalid="ignore"):
            converted = given.astype(dtype)
        if np.array_equal(converted, given):
            return converted
    except (FloatingPointError, OverflowError):
        raise bad_tensor(name, f"has a value outside the range of {datatype}") from None
    except UnicodeError:
        raise bad_tensor(name, "must hold UTF-8 text") from None
    except (TypeError, ValueError):
        pass
    raise bad_tensor(name, f"must be a rectangular array of {datatype} values")


def _texts(cells: Array) -> Array:
    texts = [
        cell.decode() if type(cell) is bytes else "" if cell is None else cell
        for cell in cells.flat
    ]
    # Joining refuses whatever is not text.
    if (joined := "".join(texts)) is not well_formed(joined):
        texts = list(map(well_formed, texts))
    return np.array(texts, object).reshape(cells.shape)
