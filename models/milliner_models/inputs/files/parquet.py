"""A Parquet file, in chunks."""

from collections.abc import Iterator
from typing import IO

import polars as pl

from milliner_models.columns.table import Habits, Table
from milliner_models.errors import InvalidInput
from milliner_models.inputs import limits

_CHUNK_CELLS = 2_000_000


def parquet_chunks(source: IO[bytes] | bytes) -> Iterator[Table]:
    habits = Habits()
    try:
        if not isinstance(source, bytes):
            source.seek(0)
        file = pl.scan_parquet(source)
        schema = file.collect_schema()
        limits.check(len(schema), limits.COLUMNS, "columns")
        yield Table(pl.DataFrame(schema=schema).get_columns(), 0, habits)
        promised = file.select(pl.len()).collect().item()
        for frame in file.collect_batches(chunk_size=_CHUNK_CELLS // max(len(schema), 1)):
            promised -= frame.height
            yield Table(frame.get_columns(), frame.height, habits)
        if promised:
            raise pl.exceptions.ComputeError("it lacks some of its rows")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInput(
            f"The Parquet file is damaged or cut short ({cause}).", code="unreadable_table"
        ) from error
