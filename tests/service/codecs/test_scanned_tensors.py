"""Tensors, by the scanner and by the general reader."""

import json

import numpy as np
import pytest

from milliner_models.columns.registry import tensor_blocks, type_of
from milliner_models.errors import InvalidInput
from milliner_models.spec.tensors import DTYPES
from milliner_service.codecs.v2.requests import Sent, decode
from milliner_service.codecs.v2.table import TensorReader
from tests.support.scanning import (
    BY_NAME,
    CELLS,
    COLUMNS,
    USUAL_ROW,
    Comparison,
    as_text,
    damaged,
    is_plain_json,
    is_plain_text,
    outcome,
    plain_cells,
    random_rows,
)

FORMS = ["flat", "nested", "binary"]


@pytest.fixture(scope="module")
def tensors():
    return Comparison(TensorReader)


def tensor_body(form, inputs):
    """From each tensor's name, datatype and rows. Gives the JSON and the bytes that follow it."""
    heads, rest = [], b""
    for name, datatype, rows in inputs:
        flat = [cell for row in rows for cell in row]
        head = {"name": name, "datatype": datatype, "shape": [len(rows), len(rows[0])]}
        if form != "binary":
            heads.append(head | {"data": rows if form == "nested" else flat})
            continue
        if datatype == "BYTES":
            texts = [as_text(cell).encode() for cell in flat]
            data = b"".join(len(text).to_bytes(4, "little") + text for text in texts)
        else:
            data = np.array(flat, DTYPES[datatype]).tobytes()
        heads.append(head | {"parameters": {"binary_data_size": len(data)}})
        rest += data
    return json.dumps({"inputs": heads}).encode(), rest


def sent(form, inputs):
    head, rest = tensor_body(form, inputs)
    return decode(head + rest, b"%d" % len(head))[0]


def declared(rows, datatype):
    """The tensors that the model declares, with its numbers in `datatype`."""
    return [
        (
            name,
            datatype if block.type.takes_numbers else "BYTES",
            [[row[column.name] for column in block.columns] for row in rows],
        )
        for name, block in tensor_blocks(COLUMNS).items()
    ]


def typed_rows(count, datatype):
    """Random rows whose cells suit the tensors that the model declares."""

    def typed(column, cell):
        if not type_of(column).takes_numbers:
            return cell if cell is None else as_text(cell)
        if datatype.startswith("INT"):
            return cell if type(cell) is int and abs(cell) < 2**31 else 0
        fits = type(cell) in (int, float) and (datatype == "FP64" or abs(cell) < 1e38)
        return cell if fits else None

    rows = random_rows(count, seed=5)
    return [{name: typed(BY_NAME[name], cell) for name, cell in row.items()} for row in rows]


@pytest.mark.parametrize("form", FORMS)
def test_a_tensor_of_strings_is_scanned_whatever_a_cell_holds(tensors, form):
    is_plain = is_plain_text if form == "binary" else is_plain_json
    for name, cell, _ in CELLS:
        row = {name: as_text(cell) for name, cell in (USUAL_ROW | {name: cell}).items()}
        body = sent(form, [("all", "BYTES", [list(row.values())])])
        assert tensors.takes(body, plain_cells([row], is_plain), on_loop=True), (name, cell)


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("datatype", ["FP32", "FP64", "INT32"])
@pytest.mark.parametrize("form", FORMS)
def test_many_rows_of_tensors_are_scanned(tensors, form, datatype, by_column):
    def is_plain(column, cell):
        is_text = form == "binary" and type(cell) is str
        return (is_plain_text if is_text else is_plain_json)(column, cell)

    rows = typed_rows(200, datatype)
    inputs = declared(rows, datatype)
    if by_column:
        datatypes = {c.name: datatype if type_of(c).takes_numbers else "BYTES" for c in COLUMNS}
        inputs = [(name, datatypes[name], [[row[name]] for row in rows]) for name in BY_NAME]
    assert tensors.takes(sent(form, inputs), plain_cells(rows, is_plain))


@pytest.mark.parametrize("datatype", ["FP32", "FP64"])
@pytest.mark.parametrize("form", ["flat", "nested"])
def test_floats_in_json_are_scanned_with_no_parser(form, datatype, monkeypatch):
    comparison = Comparison(TensorReader, (BY_NAME["number"], BY_NAME["gappy"]))
    body = sent(form, [("numbers", datatype, [[0.1, None], [None, -25]])])
    parsed = outcome(comparison.parse, body)
    monkeypatch.delattr(Sent, "array")
    assert outcome(comparison.reader.scan, body) == parsed


@pytest.mark.parametrize("form", FORMS)
def test_tensors_that_must_be_converted_are_given_up(form):
    comparison = Comparison(TensorReader, (BY_NAME["flag"], BY_NAME["kind"]))
    flag, kind = ("flag", "INT32", [[1]]), ("kind", "BYTES", [["a"]])
    assert comparison.takes(sent(form, [flag, kind]))
    assert not comparison.takes(sent(form, [("flag", "BOOL", [[True]]), kind]))
    assert not comparison.takes(sent(form, [flag, ("kind", "INT32", [[-3]])]))
    # An absent column is filled with NaN, which is a tensor of numbers too.
    assert not comparison.takes(sent(form, [flag]))


@pytest.mark.parametrize("datatype", ["FP32", "FP64", "INT32"])
@pytest.mark.parametrize("form", FORMS)
def test_the_scanner_agrees_on_damaged_tensors(tensors, form, datatype):
    head, rest = tensor_body(form, declared(typed_rows(2, datatype), datatype))
    taken = 0
    for body in damaged(head + rest, 1500):
        try:
            request, _ = decode(body, b"%d" % (len(body) - len(rest)))
        except InvalidInput:
            continue
        scanned, parsed = outcome(tensors.reader.scan, request), outcome(tensors.parse, request)
        if type(parsed) is dict:
            # A body may have two faults, and then either may be named.
            assert type(scanned) is not tuple, body
        else:
            assert scanned == parsed, body
            taken += 1
    assert taken > 10
