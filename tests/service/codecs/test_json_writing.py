import numpy as np
import pytest

from milliner_service.codecs.json_writing import Converted, write_json, write_large_json

SHAPES = [(0,), (0, 3), (5, 0), (1,), (40_000,), (700, 100), (2, 30_000), (1, 2, 20_000)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_json_in_pieces_is_the_same_json(shape):
    values = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    values.flat[::7] = np.nan

    plain = {"array": values, "list": values.tolist(), "empty": {}}
    tensors = {"outputs": [{"name": "é", "data": values, "shape": shape}, {"data": values}]}
    pieces = write_large_json(plain | tensors | {"list": Converted(values, np.ndarray.tolist)})
    assert b"".join(pieces) == write_json(plain | tensors)
    assert max(map(len, pieces)) < 300_000
    assert b"".join(write_large_json(plain)) == write_json(plain)
