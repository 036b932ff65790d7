"""The scanner against the general readers, which hold the rules."""

import contextlib
import csv
import io
import json
import random
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.spec.schema import Column, TableInput
from milliner_service.codecs.fast_json.scanner import Scanner
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.codecs.v1.csv_body import CsvReader
from milliner_service.codecs.v1.instances import InstanceReader
from milliner_service.codecs.v2.requests import decode
from milliner_service.codecs.v2.table import TensorReader

COLUMNS = (
    Column("x", "number"),
    Column("a_rather_long_name", "number", optional=True, had_gaps=True),
    Column("größe", "number", optional=True, offset=1.7e9),
    Column("kind", "category", categories=("a", "A", "007", "1", "é", 'q"\\', "exactly8", "1.50")),
    Column("day", "date", optional=True, had_gaps=True, offset=19000.0),
)
NAMES = [column.name for column in COLUMNS]


@pytest.fixture(scope="module")
def scanner():
    return Scanner(TableInput(COLUMNS), 1000)


@pytest.fixture(scope="module")
def reader(scanner):
    return InstanceReader(scanner)


def outcome(read, *arguments):
    try:
        batch = read(*arguments)
    except InvalidInput as error:
        return error.as_dict()
    return batch and (np.nan_to_num(batch.values, nan=-7e33).tolist(), batch.warnings)


def agree(reader, body):
    """Whether the scanner took the body. If it did, it must have read it as the parser does."""
    scanned = outcome(reader.scan, body)
    assert scanned is None or scanned == outcome(reader.parse, body), body
    return scanned is not None


def damaged(body, count):
    chance = random.Random(0)
    for _ in range(count):
        copy = bytearray(body)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(copy))
            new = chance.choices(b'{}[],:"\\ 0159.eE+-ntu\r\n\x00\x0b\xff', k=chance.randint(0, 2))
            copy[at : at + chance.randint(0, 3)] = new
        yield bytes(copy)


numbers = st.floats() | st.floats(width=32) | st.integers() | st.floats(1.6e9, 1.8e9)
cells = {
    "number": st.none() | numbers | st.sampled_from(["1.5", "", "n/a"]),
    "category": st.sampled_from([*COLUMNS[3].categories, " a", "É", None, 1, 1.5, True, "", "new"]),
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
    body = json.dumps({"signature_name": "a", "instances": instances}).encode()
    assert agree(reader, body)
    assert sum(agree(reader, copy) for copy in damaged(body, 10_000)) > 250
    assert not any(agree(reader, body[:end]) for end in range(len(body)))


def test_keys_are_learned_unless_they_may_be_misspelt(scanner):
    reader = InstanceReader(scanner)

    def taken(*rows):
        return agree(reader, json.dumps({"instances": rows}).encode())

    loose = {"X": 1, " Kind": "a", "GRÖSSE": 2, "número": 7}
    full = dict(zip(NAMES, [1, 2, 3, "a", None], strict=True))
    reader.read(json.dumps({"instances": [loose, full | {"dayy": 1}]}).encode())
    assert taken(loose, full | {"dayy": 1})
    assert not taken(loose | {"dayy": 1}) and not taken(loose | {"x": 2})


def test_many_rows_are_read_as_each_is_alone(scanner):
    chance, decode_rows = random.Random(0), scanner.rows.decode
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


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
def test_the_scanner_reads_csv_as_the_table_reader_does(scanner, quoting):
    text, reader = io.StringIO(), CsvReader(scanner)
    csv.writer(text, quoting=quoting).writerows(
        [
            ["kind", "id", "X", "größe", "day"],
            ["exactly8", "r1", -1.25e-3, 1700000000.5, "2024-02-01"],
            ["É ", "", "NA", 3, ""],
            ["\\u00e9", "r3", 1.234, "", "2024-02-01T10:00:00Z"],
            ["007", "r4", 1e39, 10, None],
        ]
    )
    body = text.getvalue().encode()
    assert reader.scan(body, quickly=True) is None
    assert agree(reader, body) and agree(reader, body.strip()) and reader.scan(body, quickly=True)
    copies = (copy for copy in damaged(body, 500) if reader.scan(copy))
    assert sum(agree(reader, copy) for copy in copies) > 20
    assert not agree(reader, b"kind,x,gr\xc3\xb6\xc3\x9fe\na,1,1\na,2,1\nTotal,3,2\n")


@pytest.mark.parametrize("datatype", ["FP32", "FP64", "INT32"])
@pytest.mark.parametrize("form", ["flat", "nested", "binary"])
def test_the_scanner_reads_tensors_as_the_rules_do(scanner, datatype, form):
    reader, gap = TensorReader(scanner), 0 if datatype == "INT32" else None
    tensors = [
        ("numbers", datatype, [[1, gap, 1700000001], [gap, -25, 3]]),
        ("categories", "BYTES", [["é"], ["new"]]),
        ("dates", "BYTES", [["2024-02-01"], [""]]),
    ]
    inputs, rest = [], b""
    for name, kind, rows in tensors:
        flat = [cell for row in rows for cell in row]
        given = {"data": rows if form == "nested" else flat}
        if form == "binary" and kind == "BYTES":
            data = b"".join(len(t.encode()).to_bytes(4, "little") + t.encode() for t in flat)
            given, rest = {"parameters": {"binary_data_size": len(data)}}, rest + data
        inputs.append({"name": name, "datatype": kind, "shape": [2, len(rows[0])], **given})
    head, taken = json.dumps({"inputs": inputs}).encode(), 0
    for body in [head + rest, *damaged(head + rest, 1500)]:
        with contextlib.suppress(InvalidInput):
            sent, _ = decode(body, b"%d" % (len(body) - len(rest)))
            scanned, parsed = outcome(reader.scan, sent), outcome(reader.parse, sent)
            assert scanned == parsed or {type(scanned), type(parsed)} == {dict}, body
            taken += isinstance(scanned, tuple)
    assert taken > 10


def test_a_long_tensor_is_parsed_whole():
    tensor = {"name": "x", "datatype": "INT64", "shape": [50_000], "data": [*range(50_000)]}
    sent, _ = decode(json.dumps({"inputs": [tensor]}).encode(), None)
    assert sent["x"].array().tolist() == tensor["data"]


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
    assert reader.scan(body).values[0, 0] == 1234.5


def test_the_row_limit_is_exact(reader):
    def body(count):
        return json.dumps({"instances": [{"x": 1, "kind": "a"}] * count}).encode()

    for read in (reader.read, reader.parse):
        assert len(read(body(1000)).values) == 1000
        with pytest.raises(TooLarge, match="1,000"):
            read(body(1001))


def test_nesting_and_values_are_limited_before_parsing():
    assert parse_json(b"[" * 32 + b'"[[[\\"[["' + b"]" * 32)
    with pytest.raises(InvalidInput, match="limit is 32"):
        parse_json(b"[" * 100_000)
    with pytest.raises(TooLarge, match="values"):
        parse_json(b"[" + b"0," * 2_000_000 + b"0]")
