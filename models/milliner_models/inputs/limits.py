"""The most that a table may hold. Each is far above real use; docs/files.md lists them."""

from milliner_models.errors import TooLarge

COLUMNS = 20_000
ROW_BYTES = 16 << 20
# For what is held in memory at once: a table to learn from or to score.
CELLS = 500_000_000
BYTES = 4 << 30
WORKBOOK_BYTES = 2 << 30
# For a JSON object that holds a whole table, which is not streamed as an array is.
JSON_OBJECT_BYTES = 256 << 20
# For a sheet or a chunk, whose gaps take memory although they take no room in the file.
PADDED_CELLS = 50_000_000


def check(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise TooLarge(f"The table has more than {limit:,} {what}, which is the limit.")
