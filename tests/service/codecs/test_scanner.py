"""The scanner against the general readers, which hold the rules.

Agreeing is easy for a scanner that does nothing. So these tests also say which bodies it must take,
and which cells its kernels must read with no help from Python.
"""

import csv
import io
import json
import math
import random
import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from milliner_models.columns.registry import COLUMN_TYPES, tensor_blocks, type_of
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs.rows import RowDecoder
from milliner_models.spec.row_blocks import texts_of, values_of
from milliner_models.spec.schema import Column, TableInput
from milliner_models.spec.tensors import DTYPES
from milliner_service.codecs.fast_json.scanner import KernelScanner
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.codecs.v1.csv_body import CsvReader
from milliner_service.codecs.v1.instances import InstanceReader
from milliner_service.codecs.v2.requests import Sent, decode
from milliner_service.codecs.v2.table import TensorReader
from tests import test_cells_through_every_door as doors

AWKWARD = ("a", "A", "é", 'q"\\', "\\n", "exactly8", "sixteen letters!", "1.50", "-3", "true")
COLUMNS = (
    *(replace(column, name=name) for name, column in doors.COLUMNS.items()),
    Column("größe", "number", optional=True),
    Column("a_rather_long_name", "number", had_gaps=True),
    Column("kind", "category", optional=True, had_gaps=True, categories=AWKWARD),
    Column("day", "date", optional=True, had_gaps=True, offset=19_000),
    Column("note", "text", had_gaps=True),
)
BY_NAME = {column.name: column for column in COLUMNS}

# A column's name, a cell, and whether the cell is refused.
CELLS = [
    *[(name, cell, seen == doors.REFUSED) for name, cell, seen in doors.CELLS],
    *[("größe", cell, False) for cell in (-1.25e-3, 0, None, "")],
    *[("a_rather_long_name", cell, False) for cell in (123_456_789_012, 1e-7, None, "")],
    *[("offset", cell, False) for cell in (1_700_000_123, 1_700_654_321.25, None)],
    *[("clock", cell, False) for cell in (34_200, 25.5)],
    *[("kind", cell, False) for cell in (*AWKWARD, " a", "É", "\n", "\\u00e9", "exactly89")],
    *[("kind", cell, False) for cell in (-3, 1.5, True, False, None, "")],
    *[("day", cell, False) for cell in ("2024-02-01T10:00:00Z", None, "")],
    *[("note", cell, False) for cell in ("Hi 😀", " e\u0301 ", 'a, "b"', "NA", 12, True, None, "")],
]
ACCEPTED = {
    name: [cell for owner, cell, refused in CELLS if owner == name and not refused]
    for name in BY_NAME
}
USUAL_ROW = {name: cells[0] for name, cells in ACCEPTED.items()}
MAX_ROWS = 1000


def test_the_schema_has_every_type_of_column():
    assert {column.type for column in COLUMNS} == COLUMN_TYPES.keys()


# What the kernels must read by themselves.


def is_plain_number(column, number):
    """Not near float32's limits, nor so near a tie that rounding needs every digit."""
    kind = type_of(column)
    if (
        not kind.takes_numbers
        or not kind.plain_range[0] <= number - column.offset <= kind.plain_range[1]
    ):
        return False
    if type(number) is int:
        return abs(number) < 10**18
    if number and not 1e-40 < abs(number) < 1e38:
        return False
    low, high = (np.float32(number * (1 + error) - column.offset) for error in (-1e-14, 1e-14))
    return low == high


def is_plain_json(column, cell):
    if cell is None:
        return column.had_gaps
    if type(cell) in (int, float) and is_plain_number(column, cell):
        return True
    spelling = cell if type(cell) is str else json.dumps(cell)
    return type(cell) is not float and spelling in (type_of(column).exact_texts or ())


def is_plain_text(column, text):
    """For CSV and binary strings, where nothing but its spelling tells what a cell is."""
    if not text:
        return column.had_gaps
    is_number = re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]+)?", text)
    if (
        is_number
        and type_of(column).takes_plain_texts
        and is_plain_number(column, json.loads(text))
    ):
        return True
    return text in (type_of(column).exact_texts or ()) and not re.search(r'["\\]', text)


def plain_cells(rows, is_plain, columns=COLUMNS):
    """Each one's row and column, from rows that are objects. An absent cell counts as null."""
    return {
        (number, place)
        for number, row in enumerate(rows)
        for place, column in enumerate(columns)
        if is_plain(column, row.get(column.name))
    }


class WatchedDecoder(RowDecoder):
    """Records the cells that the kernels left to it."""

    deferred = frozenset()

    def settle(self, batch, cells):
        cells = list(cells)
        self.deferred = {(row, place) for row, place, _ in cells}
        return super().settle(batch, cells)


class Comparison:
    """Gives a body to the scanner and to the general reader."""

    def __init__(self, reader_class, columns=COLUMNS):
        table = TableInput(columns)
        scanner = KernelScanner(table, MAX_ROWS)
        self.decoder = scanner.rows = WatchedDecoder(table)
        self.reader = reader_class(scanner)
        # A reader of tensors falls back on `parse` by itself, which would hide that it gave up.
        self.reader.parse = lambda body: None
        self.parse = reader_class(KernelScanner(table, MAX_ROWS)).parse

    def takes(self, body, plain=frozenset(), on_loop=False):
        """If the scanner takes the body, it must agree, and its kernels must read `plain`."""
        self.decoder.deferred = set()
        scanned = outcome(self.reader.scan, body, on_loop)
        if scanned is not None:
            assert scanned == outcome(self.parse, body), body
            assert not plain & self.decoder.deferred, body
        return scanned is not None


def outcome(read, *arguments):
    try:
        batch = read(*arguments)
    except InvalidInput as error:
        return error.as_dict()
    if batch is None:
        return None
    values, texts = values_of(batch.values), np.asarray(texts_of(batch.values))
    return np.where(np.isnan(values), None, values).tolist(), texts.tolist(), batch.warnings


def takes_any_number(column):
    """In a CSV file too, where a comma's column may find two readings in 1.234."""
    return type_of(column).takes_plain_texts and not type_of(column).doubts_numbers


def random_rows(count, seed, keep=lambda name, cell: True):
    """Of accepted cells. Half of those that may be numbers are made up, with any digits."""
    chance = random.Random(seed)
    kept = {name: [cell for cell in ACCEPTED[name] if keep(name, cell)] for name in BY_NAME}

    def cell(column):
        if takes_any_number(column) and chance.random() < 0.5:
            number = chance.gauss(0, 10 ** chance.randint(-6, 8))
            return round(column.offset + number, chance.choice([None, 2, 9, 30]))
        return chance.choice(kept[column.name])

    return [{column.name: cell(column) for column in COLUMNS} for _ in range(count)]


def damaged(body, count):
    chance = random.Random(0)
    for _ in range(count):
        copy = bytearray(body)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(copy))
            new = chance.choices(b'{}[],:"\\ 0159.eE+-ntu\r\n\x00\x0b\xff', k=chance.randint(0, 2))
            copy[at : at + chance.randint(0, 3)] = new
        yield bytes(copy)


# JSON instances.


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


# CSV.


@pytest.fixture(scope="module")
def lines():
    return Comparison(CsvReader)


def as_text(cell):
    return "" if cell is None else cell if type(cell) is str else json.dumps(cell)


def is_plain_as_text(column, cell):
    return is_plain_text(column, as_text(cell))


def needs_quotes(cell):
    return bool(re.search(r'[,"\n]', as_text(cell)))


def csv_body(rows, **style):
    text = io.StringIO()
    cells = ([as_text(cell) for cell in row.values()] for row in rows)
    csv.writer(text, **style).writerows([rows[0], *cells])
    return text.getvalue().encode()


def test_csv_is_scanned_unless_a_cell_needs_quotes_or_is_refused(lines):
    """The table reader knows more spellings of such cells, and words the errors."""
    for name, cell, refused in CELLS:
        row = USUAL_ROW | {name: cell}
        taken = lines.takes(csv_body([row]), plain_cells([row], is_plain_as_text))
        assert taken == (not refused and not needs_quotes(cell)), (name, cell)


@pytest.mark.parametrize("names", ["note", "id note", "note number category"])
def test_a_few_lines_of_free_text_are_split_as_the_table_reader_splits_them(names):
    comparison = Comparison(CsvReader, tuple(BY_NAME[n] for n in names.split() if n in BY_NAME))
    notes = ["Yes, please", 'He said "no"', " é;\u2028", "NA"]
    given = [{"id": 7, "number": "12", "category": "red", "note": note} for note in notes]
    body = csv_body([{name: row[name] for name in names.split()} for row in given])
    assert comparison.takes(body) and comparison.takes(body.rstrip(), on_loop=True)
    assert sum(comparison.takes(copy) for copy in damaged(body, 300)) > 30


@pytest.mark.parametrize("style", [{}, {"quoting": csv.QUOTE_ALL}, {"lineterminator": "\n"}])
def test_many_lines_of_csv_are_scanned(lines, style):
    """The header is in another order, has names that the model ignores, and lacks a column."""
    rows = random_rows(300, seed=3, keep=lambda name, cell: not needs_quotes(cell))
    rows = [{name: row[name] for name in reversed(row) if name != "gappy"} for row in rows]
    body, plain = csv_body(rows, **style), plain_cells(rows, is_plain_as_text)
    assert lines.takes(body, plain) and lines.takes(body.rstrip(b"\r\n"), plain)


def test_the_event_loop_takes_only_a_header_that_was_met_before():
    comparison = Comparison(CsvReader)
    body = csv_body([{name.upper(): cell for name, cell in USUAL_ROW.items()}])
    assert not comparison.takes(body, on_loop=True)
    assert comparison.takes(body) and comparison.takes(body, on_loop=True)


def test_csv_that_only_the_table_reader_understands_is_given_up(lines):
    body = csv_body([USUAL_ROW] * 2)
    assert lines.takes(body)
    assert lines.takes(csv_body([USUAL_ROW, USUAL_ROW | {"category": "Total"}]))
    assert not lines.takes(body + b"," * (len(COLUMNS) - 1) + b"\r\n")
    assert not lines.takes(body.replace(b",", b";"))
    assert not lines.takes(b"A title\r\n" + body)


@pytest.mark.parametrize(
    ("rest", "values"),
    [
        ("1.234,a,x\n1.234.567,a,x\n", [[np.float32(1.234), 0], [1_234_567, 0]]),
        ("NA,,mm\n1.5,a,39\n", [[np.nan, np.nan], [1.5, 0]]),
        ("1.5,a,x\n\u00a0,\u00a0,\n", [[1.5, 0], [np.nan, np.nan]]),
    ],
)
def test_a_cell_of_csv_is_read_whatever_stands_beside_it(rest, values):
    columns = (BY_NAME["gappy"], replace(BY_NAME["kind"], optional=False, had_gaps=False))
    reader = CsvReader(KernelScanner(TableInput(columns), MAX_ROWS))
    np.testing.assert_array_equal(reader.read(f"gappy,kind,length\n{rest}".encode()).values, values)


def test_a_byte_order_mark_is_no_part_of_the_first_category():
    reader = CsvReader(KernelScanner(TableInput((BY_NAME["kind"], BY_NAME["gappy"])), MAX_ROWS))
    assert reader.read("kind,gappy\n\ufeffa,1\n".encode()).values.tolist() == [[0, 1]]


def test_the_scanner_agrees_on_damaged_csv(lines):
    body = csv_body(random_rows(4, seed=4, keep=lambda name, cell: not needs_quotes(cell)))
    assert lines.takes(body)
    assert sum(lines.takes(copy) for copy in damaged(body, 600)) > 100


# Tensors.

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


# The general readers' own fast paths and limits.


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
