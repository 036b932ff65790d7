"""The fast path for a table's cells that are spelled exactly as in the schema."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from milliner_models.columns.table import nulls


class ExactCodes:
    """Looks up several columns in one call, since a call costs Polars as much as 3,000 cells."""

    def __init__(self, categories: Mapping[int, Iterable[str]]) -> None:
        self._places = list(categories)
        self._lookups = [
            pl.col(str(place)).cast(pl.Enum([*texts]), strict=False).to_physical().cast(pl.Float32)
            for place, texts in categories.items()
        ]

    def find(self, columns: Sequence[pl.Series]) -> dict[int, pl.Series]:
        """By place, the codes as float32, with null for a cell that spells no category exactly."""
        if not self._places:
            return {}
        texts = pl.DataFrame([_spelt(columns[place]).alias(str(place)) for place in self._places])
        return dict(zip(self._places, texts.select(self._lookups).get_columns(), strict=True))


def _spelt(column: pl.Series) -> pl.Series:
    """As text where Polars spells the values as `as_category` does, and otherwise as nulls."""
    dtype = column.dtype
    if isinstance(dtype, pl.String | pl.Categorical):
        return column
    alike = dtype.is_integer() or isinstance(dtype, pl.Boolean | pl.Enum)
    return (column if alike else nulls(len(column))).cast(pl.String)
