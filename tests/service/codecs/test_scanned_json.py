"""JSON instances, by the scanner and by the general reader."""

import json
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from milliner_models.columns.registry import COLUMN_TYPES, type_of
from milliner_models.errors import TooLarge
from milliner_service.codecs.v1.instances import InstanceReader
from tests.support.scanning import (
    ACCEPTED,
    BY_NAME,
    CELLS,
    COLUMNS,
    MAX_ROWS,
    USUAL_ROW,
    Comparison,
    damaged,
    is_plain_json,
    plain_cells,
    random_rows,
)


def test_the_schema_has_every_type_of_column():
    assert {column.type for column in COLUMNS} == COLUMN_TYPES.keys()


@pytest.fixture(scope="module")
def instances():
    return Comparison(InstanceReader)


def json_body(rows, **style):
    return json.dumps({"instances": rows}, **style).encode()


@pytest.mark.parametrize("as_list", [False, True])
def test_json_is_scanned_whatever_a_cell_holds(instances, as_list):
    for name, cell, _ in CELLS:
        row = USUAL_ROW | {name: cell}
        body = json_body([list(row.values()) if as_list else row])
        assert instances.takes(body, plain_cells([row], is_plain_json), on_loop=True), body


@pytest.mark.parametrize(
    "style", [{}, {"separators": (",", ":"), "ensure_ascii": False}, {"indent": "\t\r"}]
)
def test_many_rows_of_json_are_scanned(instances, style):
    rows = random_rows(300, seed=1)
    mixed = [list(row.values()) if number % 3 else row for number, row in enumerate(rows)]
    assert instances.takes(json_body(mixed, **style), plain_cells(rows, is_plain_json))


def must_be_given_up(row):
    """The only rows that the scanner may leave, of those whose unknown keys are in ASCII."""
    cells = list(row.values()) if isinstance(row, dict) else row
    nests = any(isinstance(cell, list) for cell in cells)
    # JSON itself has no NaN and no Infinity.
    is_not_json = any(type(cell) is float and not math.isfinite(cell) for cell in cells)
    if isinstance(row, list):
        return nests or is_not_json or len(row) != len(COLUMNS)
    absent = [column for column in COLUMNS if column.name not in row]
    lacks_a_column = not all(column.optional for column in absent)
    may_be_misspelt = bool(absent and row.keys() - BY_NAME.keys())
    return nests or is_not_json or lacks_a_column or may_be_misspelt


finite = {"allow_nan": False, "allow_infinity": False}
numbers = st.floats(**finite) | st.floats(width=32, **finite) | st.integers()
numbers |= st.floats(1.6e9, 1.8e9)
singles = st.none() | st.booleans() | st.floats() | numbers | st.text(max_size=9)
junk = singles | st.lists(singles, max_size=2)
cells = {
    column.name: st.sampled_from(ACCEPTED[column.name])
    | (numbers if type_of(column).takes_numbers else st.nothing())
    for column in COLUMNS
}
any_row = st.one_of(
    st.tuples(*cells.values()).map(list),
    st.fixed_dictionaries(
        {column.name: cells[column.name] for column in COLUMNS if not column.optional},
        optional={column.name: cells[column.name] for column in COLUMNS if column.optional},
    ),
    st.dictionaries(st.sampled_from([*BY_NAME, "id", "dayy"]), junk, max_size=2).map(
        lambda changes: USUAL_ROW | changes
    ),
    st.dictionaries(st.sampled_from([*BY_NAME, "NUMBER", "kinds"]), junk, max_size=3)
    | st.lists(junk, max_size=2),
)


@settings(max_examples=300)
@given(st.lists(any_row, max_size=3), st.booleans(), st.sampled_from([None, 0, 2]))
def test_the_scanner_agrees_on_any_rows(instances, rows, escaped, indent):
    body = json_body(rows, ensure_ascii=escaped, indent=indent)
    if any(map(must_be_given_up, rows)):
        assert not instances.takes(body)
    else:
        named = [row if type(row) is dict else dict(zip(BY_NAME, row, strict=True)) for row in rows]
        assert instances.takes(body, plain_cells(named, is_plain_json))


def test_the_scanner_agrees_on_damaged_json(instances):
    required = {name: cell for name, cell in USUAL_ROW.items() if not BY_NAME[name].optional}
    rows = [USUAL_ROW | {"id": "r\n", "ok": False}, list(random_rows(1, 2)[0].values()), required]
    body = json.dumps({"signature_name": "a", "instances": rows}).encode()
    assert instances.takes(body)
    assert sum(instances.takes(copy) for copy in damaged(body, 10_000)) > 1000
    assert not any(instances.takes(body[:end]) for end in range(len(body)))


def test_keys_are_learned_unless_they_may_be_misspelt():
    comparison = Comparison(InstanceReader)
    loose = {name.upper(): cell for name, cell in USUAL_ROW.items() if name != "day"}
    loose["número"] = 7
    rows = [loose, USUAL_ROW | {"dayy": 1}]
    assert not comparison.takes(json_body(rows))
    InstanceReader.parse(comparison.reader, json_body(rows))
    assert comparison.takes(json_body(rows))
    assert not comparison.takes(json_body([loose | {"dayy": 1}]))
    assert not comparison.takes(json_body([loose | {"number": 2}]))


def test_the_event_loop_takes_only_so_many_deferred_cells():
    comparison = Comparison(InstanceReader, (BY_NAME["day"],))
    fits, overflows = (json_body([["2024-02-01"]] * count) for count in (512, 513))
    assert comparison.takes(fits, on_loop=True) and comparison.takes(overflows)
    assert not comparison.takes(overflows, on_loop=True)


def test_numbers_round_as_python_rounds_them():
    chance = np.random.default_rng(0)
    values = (chance.normal(size=300) * 10.0 ** chance.integers(-44, 38, 300)).astype(np.float32)
    ties = (values.astype(float) + np.nextafter(values, np.float32(0)).astype(float)) / 2
    texts = ["0", "-0.0", "1E+2", "0e99999999999999999999", "16777217", "9" * 19, "1" * 40, "1e-70"]
    for tie, value in zip(ties.tolist(), values, strict=True):
        texts += [repr(tie), repr(float(np.nextafter(tie, 0))), f"{Decimal(tie):.18e}"]
        texts += [str(value), repr(float(value)), f"{value:.9f}", f"{1.7e9 + float(value):.7f}"]
    comparison = Comparison(InstanceReader, (BY_NAME["number"], BY_NAME["offset"]))
    for start in range(0, len(texts), 500):
        listed = ",".join(f"[{text},{text}]" for text in texts[start : start + 500])
        assert comparison.takes(f'{{"instances":[{listed}]}}'.encode())


@pytest.mark.parametrize("padding", range(9))
def test_a_token_at_the_very_end_is_read_whole(padding):
    comparison = Comparison(InstanceReader, (BY_NAME["number"],))
    assert comparison.takes(b'{"instances":[{"number":1234.5}]}' + b" " * padding, {(0, 0)})


def test_the_row_limit_is_exact(instances):
    for read in (instances.reader.scan, instances.parse):
        assert len(read(json_body([USUAL_ROW] * MAX_ROWS)).values) == MAX_ROWS
        with pytest.raises(TooLarge, match="1,000"):
            read(json_body([USUAL_ROW] * (MAX_ROWS + 1)))
