"""Damaged models and binary requests are errors, never crashes.

For a long run, with indices checked:
FUZZ_SECONDS=600 NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) pytest -n 2 --timeout 0 -rP FILE
"""

import contextlib
import copy
import itertools
import json
import os
import random
import time

import msgspec
import numpy as np
import pytest

from milliner_models.engines.agreement import made_up_examples, probes
from milliner_models.engines.engine import native_engine
from milliner_models.errors import MillinerError
from milliner_models.spec.arrays import decode_array, encode_array
from milliner_models.spec.schema import Column, TableInput
from milliner_models.steps.registry import read_description
from milliner_service.codecs.fast_json.scanner import KernelScanner
from milliner_service.codecs.v2.replies import encode
from milliner_service.codecs.v2.requests import decode
from milliner_service.codecs.v2.table import TensorReader
from tests.support.stored import EXPECTED

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NUMBERS = [0, 1, -1, 2, 3, 7, 64, 255, 256, 65_536, 2**31 - 1, -(2**31), 2**63, 0.5, 1e30, -1e300]
OTHERS = [None, True, "", "x", "float64", "int64", "uint8", "BYTES", "FP16", "BOOL", [], {}, [[]]]


def seeds(count):
    """So many cases, or as many as fit in FUZZ_SECONDS of processor time."""
    seconds, start = float(os.environ.get("FUZZ_SECONDS", 0)), time.process_time()
    for seed in itertools.count():
        if seed >= count and time.process_time() - start >= seconds:
            print(f"{seed:,} cases")
            return
        yield random.Random(seed)


def places(tree):
    keys = tree if isinstance(tree, dict) else range(min(len(tree), 8))
    for key in keys:
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def damaged_array(stored, dice):
    array = decode_array(stored)
    if array.size and dice.random() < 0.8:
        place = dice.randrange(array.size)
        near = [array.flat[place] + 1.0, array.flat[place] - 1.0, array.flat[0], np.nan, np.inf]
        array.flat[place] = np.array(float(dice.choice(NUMBERS + near * 3))).astype(array.dtype)
    else:
        array = np.atleast_1d(array)
        array = dice.choice([array[1:], array[:0], array.T, array.ravel(), array.repeat(2, 0)])
    return json.loads(msgspec.json.encode(encode_array(array)))


def damage(tree, dice):
    found = list(places(tree))
    arrays = [(p, k) for p, k in found if isinstance(p[k], dict) and "dtype" in p[k]]
    if arrays and dice.random() < 0.6:
        parent, key = dice.choice(arrays)
        with contextlib.suppress(Exception):  # an earlier blow may have made it no array
            parent[key] = damaged_array(parent[key], dice)
    elif found:
        (parent, key), (other, other_key) = dice.choice(found), dice.choice(found)
        value = dice.choice([*NUMBERS, *OTHERS, *[other[other_key]] * 8])
        parent[key] = copy.deepcopy(value)
        if dice.random() < 0.1:
            del parent[key]


def scratched(content, dice):
    place = dice.randrange(len(content))
    return (
        content[:place] + dice.randbytes(dice.randrange(3)) + content[place + dice.randrange(3) :]
    )


def test_a_damaged_model_is_refused_or_runs():
    texts, ran = [(path.parent / "1" / "model.json").read_bytes() for path in EXPECTED], 0
    for dice in seeds(1200):
        tree = json.loads(dice.choice(texts))
        for _ in range(dice.choice([1, 1, 2, 4])):
            damage(tree if dice.random() < 0.2 else tree.get("predictor") or {}, dice)
            if not isinstance(tree.get("predictor"), dict):
                break
        text = json.dumps(tree).encode()
        with contextlib.suppress(MillinerError):
            model = read_description(scratched(text, dice) if dice.random() < 0.05 else text)
            if np.prod(model.input.shape) < 100_000:
                rows = probes(model, made_up_examples(model))[
                    :: 11 if model.input.shape[0] < 50 else 2
                ]
                run = native_engine(model)
                assert [len(run(x).prediction) for x in (rows, rows[:1])] == [len(rows), 1]
                ran += 1
    assert ran > 100


def test_a_damaged_binary_request_is_refused_or_read():
    columns = (Column("a", "number"), Column("b", "number", offset=5), Column("d", "date"))
    table = TableInput((*columns, Column("c", "category", categories=("x", "1"))))
    reader, read = TensorReader(KernelScanner(table, 100)), 0
    tensors = [
        ("numbers", [2, 2], "FP32", np.float32([1, np.nan, 3, np.inf]).tobytes()),
        ("categories", [2, 1], "BYTES", b"\x01\0\0\0x\x02\0\0\0\xc3\xa9"),
    ]
    inputs = [
        {"name": n, "shape": s, "datatype": t, "parameters": {"binary_data_size": len(data)}}
        for n, s, t, data in tensors
    ]
    inputs.append({"name": "dates", "shape": [2], "datatype": "BYTES", "data": ["2024-01-01", ""]})
    request = json.dumps({"id": "a", "inputs": inputs, "outputs": [{"name": "y"}]})
    for dice in seeds(5000):
        tree, data = json.loads(request), b"".join(tensor[3] for tensor in tensors)
        for _ in range(dice.randrange(3)):
            damage(tree, dice)
        head = json.dumps(tree).encode()
        body = head + (scratched(data, dice) if dice.random() < 0.4 else data)
        length = dice.choice([len(head)] * 200 + NUMBERS)
        with contextlib.suppress(MillinerError):
            body = scratched(body, dice) if dice.random() < 0.1 else body
            arrays, wanted = decode(body, str(length).encode())
            values = reader.read(arrays).values
            assert (values.dtype, values.shape[1:], np.isinf(values).any()) == (
                np.float32,
                (4,),
                False,
            )
            assert encode({}, {"y": values}, wanted, {})[0].startswith(b"{")
            read += 1
    assert read > 500
