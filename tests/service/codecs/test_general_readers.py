"""The general readers' own fast paths and limits."""

import json
import random

import numpy as np
import pytest

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs.rows import RowDecoder
from milliner_models.spec.schema import TableInput
from milliner_service.codecs import json_size
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.codecs.v2.requests import decode
from tests.support.scanning import BY_NAME, outcome


def test_many_rows_are_read_as_each_is_alone():
    names = ("number", "gappy", "offset", "kind", "day")
    decode_rows = RowDecoder(TableInput(tuple(BY_NAME[name] for name in names))).decode
    chance = random.Random(0)
    odd = [1, 2.5, None, float("nan"), 1e39, 10**400, "3", np.float32(0.1)]
    kinds = ["a", "A ", "new", None, 1, 1.0, True, float("nan")]
    for count in range(1, len(odd) + 1):
        rows = [
            [*chance.choices(odd[:count], k=3), chance.choice(kinds[:count]), "2024-02-01"]
            for _ in range(600)
        ]
        alone = [decode_rows([row]) for row in rows]
        warned = [(row, w.field, w.code) for row, one in enumerate(alone) for w in one.warnings]
        batch = decode_rows(rows)
        np.testing.assert_array_equal(batch.values, np.concatenate([one.values for one in alone]))
        assert [(w.row, w.field, w.code) for w in batch.warnings] == warned[:100]
    rows[590][0], rows[580][3] = True, ["a"]
    assert outcome(decode_rows, rows)["row"] == 580


def test_a_long_tensor_is_parsed_whole():
    tensor = {"name": "x", "datatype": "INT64", "shape": [50_000], "data": [*range(50_000)]}
    request, _ = decode(json.dumps({"inputs": [tensor]}).encode(), None)
    assert request["x"].array().tolist() == tensor["data"]


def test_nesting_and_values_are_limited_before_parsing():
    assert parse_json(b"[" * 32 + b'"[[[\\"[["' + b"]" * 32)
    with pytest.raises(InvalidInput, match="limit is 32"):
        parse_json(b"[" * 100_000)
    with pytest.raises(TooLarge, match="values"):
        parse_json(b"[" + b"0," * 2_000_000 + b"0]")


@pytest.mark.parametrize("body", [b"", b'"[', b'{"a": [[1, 2], {"b,": "]\\"[\\\\"}], "c": [[[]]]}'])
def test_json_measures_the_same_without_the_kernel(body):
    assert json_size.measure_plainly(body) == json_size.load_kernel()(body)
