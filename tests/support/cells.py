"""One column, trained on and read back, with none of a model's rounding to float32."""

import polars as pl

from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.registry import type_of
from milliner_models.errors import InvalidInput
from milliner_models.inputs.files.reader import read_table
from milliner_training.data.tables.columns import describe_columns, type_columns


def learned(cells, name="x", *, type=None, live=None, timezone=None):
    """The schema's entry, the values and the notes. `cells` may be a CSV file's bytes."""
    table, notes = read_table(cells if isinstance(cells, bytes) else {name: cells}), []
    forced, before = {name: type} if type else {}, {name: live} if live else {}
    (typed,) = type_columns(table.columns[:1], table, forced, before, notes, timezone)
    outcome = pl.zeros(table.height, eager=True).to_numpy()
    ((column, _),) = describe_columns([typed], {*forced, *before}, before, (), outcome, notes)
    return column, None if typed.values is None else typed.values.tolist(), notes


def retrained(live, cells):
    return learned(cells, live.name, live=live)


def read(column, cells):
    """The values in a table, once it is sure that each cell by itself fares the same."""
    kind, alone = type_of(column), []
    for cell in cells:
        try:
            alone.append(kind.parse_or_gap(cell))
        except UnreadableCell:
            break
    table = read_table({column.name: cells})
    try:
        values = kind.parse_column(table.columns[0], table).tolist()
    except InvalidInput as error:
        assert error.row == len(alone)
        raise
    assert repr(values) == repr(alone)
    return values
