"""The scanner against the general readers, which hold the rules.

Agreeing is easy for a scanner that does nothing. So its tests also say which bodies it must take,
and which cells its kernels must read with no help from Python.
"""

import json
import random
import re

import numpy as np
from msgspec.structs import replace

from milliner_models.columns.registry import type_of
from milliner_models.errors import InvalidInput
from milliner_models.inputs.rows import RowDecoder
from milliner_models.spec.row_blocks import texts_of, values_of
from milliner_models.spec.schema import Column, TableInput
from milliner_service.codecs.fast_json.scanner import KernelScanner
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


def as_text(cell):
    return "" if cell is None else cell if type(cell) is str else json.dumps(cell)
