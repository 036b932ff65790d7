"""The scanner against the general decoder, which holds the rules."""

import json
import random
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.schema import Column, TableInput
from milliner_service.decoding.instances import InstanceReader, parse_json

COLUMNS = (
    Column("x", "number"),
    Column("a_rather_long_name", "number", optional=True, had_gaps=True),
    Column("größe", "number", optional=True, offset=1.7e9),
    Column("kind", "category", categories=("a", "A", "007", "1", "é", 'q"\\', "exactly8")),
    Column("day", "date", optional=True, had_gaps=True, offset=19000.0),
)
NAMES = [column.name for column in COLUMNS]


@pytest.fixture(scope="module")
def reader():
    return InstanceReader(TableInput(COLUMNS), 1000)


def scan(reader, body):
    return reader.scan(body, np.empty((10_000, 4), np.int64))


def outcome(decode, *arguments):
    try:
        batch = decode(*arguments)
    except InvalidInput as error:
        return error.as_dict()
    return batch and (np.nan_to_num(batch.values, nan=-7e33).tolist(), batch.warnings)


def agree(reader, body):
    """Whether the scanner took the body. If it did, it must have read it as the parser does."""
    scanned = outcome(scan, reader, body)
    assert scanned is None or scanned == outcome(reader.parse, body), body
    return scanned is not None


numbers = st.floats() | st.floats(width=32) | st.integers() | st.floats(1.6e9, 1.8e9)
cells = {
    "number": st.none() | numbers | st.sampled_from(["1.5", "", "n/a"]),
    "category": st.sampled_from([*COLUMNS[3].categories, " a", "É", None, 1, 1.0, True, "", "new"]),
    "date": st.sampled_from([None, "2024-02-01", "2024-02-01T10:00:00Z"]),
}
junk = st.recursive(
    st.none() | st.booleans() | numbers | st.text(max_size=9), st.lists, max_leaves=3
)
rows = st.one_of(
    st.tuples(*(cells[c.type] for c in COLUMNS)),
    st.fixed_dictionaries(
        {c.name: cells[c.type] for c in COLUMNS if not c.optional},
        optional={c.name: cells[c.type] for c in COLUMNS if c.optional} | {"id": junk},
    ),
    st.dictionaries(st.sampled_from([*NAMES, "X", "kinds", "dayy"]), junk),
)


@settings(max_examples=300)
@given(st.lists(rows, max_size=3), st.booleans(), st.sampled_from([None, 0, 2]))
def test_the_scanner_agrees_on_any_rows(reader, instances, escaped, indent):
    text = json.dumps({"instances": instances}, ensure_ascii=escaped, indent=indent)
    agree(reader, text.encode())


def test_the_scanner_agrees_on_damaged_bodies(reader):
    full = dict(zip(NAMES, [-1.25e-3, 10, 1700000000.5, "exactly8", "2024-02-01"], strict=True))
    instances = [full | {"id": "r\n", "ok": False}, [0, None, 3, "é", None], {"kind": 1, "x": 7}]
    body, chance = json.dumps({"instances": instances}).encode(), random.Random(0)
    assert agree(reader, body)
    taken = 0
    for _ in range(20_000):
        damaged = bytearray(body)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(damaged))
            new = chance.choices(b'{}[],:"\\ 0159.eE+-ntu\x00\x0b\xff', k=chance.randint(0, 2))
            damaged[at : at + chance.randint(0, 3)] = new
        taken += agree(reader, bytes(damaged))
    assert taken > 500
    assert not any(agree(reader, body[:end]) for end in range(len(body)))


def test_numbers_round_as_python_rounds_them(reader):
    chance = np.random.default_rng(0)
    values = (chance.normal(size=300) * 10.0 ** chance.integers(-44, 38, 300)).astype(np.float32)
    ties = (values.astype(float) + np.nextafter(values, np.float32(0)).astype(float)) / 2
    texts = ["0", "-0.0", "1E+2", "0e99999999999999999999", "16777217", "9" * 19, "1" * 40, "1e-70"]
    for tie, value in zip(ties.tolist(), values, strict=True):
        near = [repr(tie), repr(float(np.nextafter(tie, 0))), f"{Decimal(tie):.18e}"]
        agreed = [*near, str(value), repr(float(value)), f"{value:.9f}", f"{1.7e9 + value:.7f}"]
        texts += agreed
    for start in range(0, len(texts), 500):
        listed = ",".join(f'[{t},{t},{t},"a",null]' for t in texts[start : start + 500])
        assert agree(reader, f'{{"instances":[{listed}]}}'.encode())


@pytest.mark.parametrize("padding", range(9))
def test_a_token_at_the_very_end_is_read_whole(reader, padding):
    body = b'{"instances":[{"kind":"a","x":1234.5}]}' + b" " * padding
    assert scan(reader, body).values[0, 0] == 1234.5


def test_the_row_limit_is_exact(reader):
    def body(count):
        return json.dumps({"instances": [{"x": 1, "kind": "a"}] * count}).encode()

    for decode in (reader.read, reader.parse):
        assert len(decode(body(1000)).values) == 1000
        with pytest.raises(TooLarge, match="1,000"):
            decode(body(1001))


def test_nesting_and_values_are_limited_before_parsing():
    assert parse_json(b"[" * 32 + b'"[[[\\"[["' + b"]" * 32)
    with pytest.raises(InvalidInput, match="limit is 32"):
        parse_json(b"[" * 100_000)
    with pytest.raises(TooLarge, match="values"):
        parse_json(b"[" + b"0," * 2_000_000 + b"0]")
