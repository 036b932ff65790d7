"""Table files and data frames -> the arrays that models take. Importing this imports polars."""

from milliner_models.tables.encoding import Encoder, encode_frame, read_batch
from milliner_models.tables.reader import read_chunks, read_table
from milliner_models.tables.table import Table, Wanted

__all__ = ["Encoder", "Table", "Wanted", "encode_frame", "read_batch", "read_chunks", "read_table"]
