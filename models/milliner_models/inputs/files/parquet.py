"""A Parquet file, in chunks.

Polars reads the usual types twice as fast as arrow-rs (arro3) does, but panics on some others.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from datetime import date
from typing import IO

import polars as pl
from arro3.core import Array, DataType, Field
from arro3.io import read_parquet

from milliner_models.columns.table import Habits, Table, shown
from milliner_models.errors import InvalidInput, MillinerError
from milliner_models.inputs import limits

_CHUNK_CELLS = 2_000_000
_FIRST_DAY, _LAST_DAY = [(day - date(1970, 1, 1)).days for day in (date.min, date.max)]
_MAGIC = b"PAR1"
_UNUSUAL_IN_A_MAP = re.compile(r'Decimal256|Interval|ListView|Timestamp(?=\(\w+, "[+-]..:[1-5])')
_UUID = DataType.binary(16)


def parquet_chunks(source: IO[bytes], habits: Habits) -> Iterator[Table]:
    try:
        # arro3 would panic, and print its stack.
        source.seek(-len(_MAGIC), os.SEEK_END)
        if source.read() != _MAGIC:
            raise EOFError("it does not end as Parquet does")
        schema = read_parquet(source).schema
        limits.check(len(schema), limits.COLUMNS, "columns")
        fields = [schema.field(place) for place in range(len(schema))]
        for field in fields:
            if kind := _unreadable(field.type):
                habits.notes.append(
                    f"The column {shown(field.name)} has the Parquet type {kind}, which is not "
                    "read. To use it, save it as a number or as text."
                )
        is_usual = len(set(schema.names)) == len(fields) and all(map(_is_usual, fields))
        rows = _CHUNK_CELLS // max(len(fields), 1)
        for columns in _by_polars(source, rows) if is_usual else _by_arrow(source, rows):
            for place, field in enumerate(fields):
                columns[place] = _as_cells(columns[place], field.type).alias(field.name)
            yield Table(columns, len(columns[0]) if columns else 0, habits)
    except (MillinerError, MemoryError, GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    # arro3 raises the bare Exception, and gives no name to the class of its panics.
    except BaseException as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInput(
            f"The Parquet file is damaged or cut short ({cause}).", code="unreadable_table"
        ) from error


def _by_polars(source: IO[bytes], rows: int) -> Iterator[list[pl.Series]]:
    source.seek(0)
    file = pl.scan_parquet(source)
    yield pl.DataFrame(schema=file.collect_schema()).get_columns()
    promised = file.select(pl.len()).collect().item()
    for frame in file.collect_batches(chunk_size=rows):
        promised -= frame.height
        yield frame.get_columns()
    if promised:
        raise pl.exceptions.ComputeError("it lacks some of its rows")


def _by_arrow(source: IO[bytes], rows: int) -> Iterator[list[pl.Series]]:
    reader = read_parquet(source, batch_size=rows)
    yield [pl.Series(dtype=pl.Null) for _ in reader.schema.names]
    for batch in reader:
        yield list(map(_to_polars, batch.columns))


def _to_polars(array: Array) -> pl.Series:
    if _unreadable(array.type):
        # As with any bytes, training leaves the column out, and a model refuses it.
        return pl.Series([b""]).new_from_index(0, len(array))
    return pl.Series(array.cast(Field("", _usual(array.type))))


def _is_usual(field: Field) -> bool:
    is_extension = b"ARROW:extension:name" in field.metadata
    return not (is_extension or _unreadable(field.type)) and _usual(field.type) == field.type


def _usual(type: DataType) -> DataType:
    """The nearest type that Polars has."""
    if DataType.is_decimal256(type):
        return DataType.float64()
    if DataType.is_timestamp(type) and type.tz:
        with contextlib.suppress(pl.exceptions.ComputeError):
            pl.Series(dtype=pl.Datetime).dt.replace_time_zone(type.tz)
            return type
        # Text keeps an offset such as +05:30, and with it the local clock.
        is_offset = type.tz.startswith(("+", "-"))
        return DataType.string() if is_offset else DataType.timestamp("us", tz="+00:00")
    inner = [field.with_type(_usual(field.type)) for field in _inner_fields(type)]
    is_view = DataType.is_list_view(type) or DataType.is_large_list_view(type)
    if inner == _inner_fields(type) and not is_view:
        return type
    return DataType.struct(inner) if DataType.is_struct(type) else DataType.large_list(inner[0])


def _unreadable(type: DataType) -> str | None:
    """The name of a type within this one that is not read."""
    inner = _inner_fields(type)
    # arrow-rs would drop an interval's months.
    if DataType.is_interval(type):
        return "INTERVAL"
    # Only its description tells what a map holds.
    if DataType.is_map(type) and (held := _UNUSUAL_IN_A_MAP.search(str(type))):
        return f"MAP of {held[0]}"
    if {f.name for f in inner if DataType.is_binary(f.type)} == {"metadata", "value"}:
        return "VARIANT"
    return next(filter(None, (_unreadable(field.type) for field in inner)), None)


def _inner_fields(type: DataType) -> list[Field]:
    if DataType.is_struct(type):
        return list(type.fields)
    return [type.value_field] if type.value_field else []


def _as_cells(cells: pl.Series, type: DataType) -> pl.Series:
    if type == _UUID and cells.dtype == pl.Binary:
        digits = cells.bin.encode("hex")
        return digits.str.replace(r"(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
    if DataType.is_string(type) and cells.dtype == pl.Binary:  # annotated as JSON
        return cells.cast(pl.String)
    if cells.dtype == pl.Date or cells.dtype == pl.Datetime:
        # Databases write "infinity" as a day that no calendar has.
        days = cells.dt.epoch("d") if cells.dtype == pl.Date else cells.dt.epoch("s") // 86_400
        if not (is_real := days.is_between(_FIRST_DAY, _LAST_DAY)).all():
            return pl.select(pl.when(is_real).then(cells)).to_series()
    return cells
