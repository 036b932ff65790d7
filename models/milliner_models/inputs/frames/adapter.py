"""One interface to pandas and Polars frames, for this process and for the client.

narwhals does the same job, but takes several times as long to give one row as a prediction takes,
and needs PyArrow for pandas' text. This imports nothing heavy.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from milliner_models.columns.cells import plain_cell
from milliner_models.columns.matching import as_category

if TYPE_CHECKING:
    from milliner_models.spec.arrays import Array

# Polars casts these, and integers and booleans, to the texts that `as_category` would give.
_POLARS_TEXTS = {"String", "Categorical", "Enum", "Date", "Datetime", "Null"}
# Polars would write these in JSON in a form of its own, or not at all.
_NOT_JSON = {"Binary", "Duration", "Object"}


def is_pandas(data: object) -> bool:
    """A frame or a series."""
    return hasattr(type(data), "iloc")


def as_frame(data: Any) -> Frame | None:
    # The class is asked, since a pandas frame has an attribute for each of its columns.
    kind = type(data)
    if not (hasattr(kind, "columns") and hasattr(kind, "to_numpy")):
        return None
    return _PandasFrame(data) if is_pandas(data) else _PolarsFrame(data)


class Frame:
    def __init__(self, native: Any) -> None:
        self.native = native

    @property
    def names(self) -> list[Any]:
        raise NotImplementedError

    @property
    def has_names(self) -> bool:
        """pandas numbers the columns of a frame that was made from an array."""
        names = self.names
        return names != list(range(len(names)))

    def slice(self, start: int, stop: int) -> Any:
        """Those rows, as a frame of the same library."""
        raise NotImplementedError

    def select(self, places: list[int]) -> Any:
        """Those columns, likewise."""
        raise NotImplementedError

    def rows(self) -> Sequence[Sequence[Any]]:
        raise NotImplementedError

    def numbers(self) -> Array | None:
        """A matrix with NaN for gaps, if every column is typed as numbers."""
        raise NotImplementedError

    def joined_texts(self, separator: str, with_scalars: bool) -> str | None:
        """As the function of that name, for all the cells, row by row."""
        raise NotImplementedError

    def json_rows(self) -> bytes | None:
        """A list of objects, if the library can write one as `plain_cell` would have it."""
        return None


class _PandasFrame(Frame):
    @property
    def names(self) -> list[Any]:
        return self.native.columns.tolist()  # type: ignore[no-any-return]

    def slice(self, start: int, stop: int) -> Any:
        return self.native.iloc[start:stop]

    def select(self, places: list[int]) -> Any:
        return self.native.take(places, axis=1)

    def rows(self) -> Sequence[Sequence[Any]]:
        return self.native.to_numpy(object).tolist()  # type: ignore[no-any-return]

    def numbers(self) -> Array | None:
        dtypes = set(self.native.dtypes.tolist())
        if any(dtype.kind not in "fiu" for dtype in dtypes):
            return None
        # pandas' own types of number have a gap that NumPy does not know.
        nullable = any(hasattr(dtype, "na_value") for dtype in dtypes)
        matrix: Array = (
            self.native.to_numpy(float, na_value=math.nan) if nullable else self.native.to_numpy()
        )
        return matrix

    def joined_texts(self, separator: str, with_scalars: bool) -> str | None:
        return joined_texts(self.native.to_numpy(object).ravel().tolist(), separator, with_scalars)


class _PolarsFrame(Frame):
    @property
    def names(self) -> list[Any]:
        return self.native.columns  # type: ignore[no-any-return]

    def slice(self, start: int, stop: int) -> Any:
        return self.native[start:stop]

    def select(self, places: list[int]) -> Any:
        return self.native[:, places]

    def rows(self) -> Sequence[Sequence[Any]]:
        return self.native.rows()  # type: ignore[no-any-return]

    def numbers(self) -> Array | None:
        typed = all(kind.is_float() or kind.is_integer() for kind in self._types())
        return self.native.to_numpy() if typed else None

    def joined_texts(self, separator: str, with_scalars: bool) -> str | None:
        import polars as pl

        others = [kind for kind in self._types() if kind.__name__ not in _POLARS_TEXTS]
        if not all(with_scalars and (kind.is_integer() or kind is pl.Boolean) for kind in others):
            return None
        lines = pl.concat_str(pl.all().cast(pl.String).fill_null(""), separator=separator)
        return str(self.native.select(lines.str.join(separator)).item())

    def json_rows(self) -> bytes | None:
        plain = _NOT_JSON.isdisjoint(kind.__name__ for kind in self._types())
        return self.native.write_json().encode() if plain else None

    def _types(self) -> set[Any]:
        return set(map(type, self.native.dtypes))


def joined_texts(cells: list[Any], separator: str, with_scalars: bool) -> str | None:
    """The cells as a CSV file would spell them, with "" for a gap. None if that is not certain.

    Numbers and booleans are spelled only `with_scalars`.
    """
    try:
        return separator.join(cells)
    except TypeError:
        cells = [cell if type(cell) is str else plain_cell(cell) for cell in cells]
    types = set(map(type, cells))
    if not types <= {str, type(None), *((bool, int, float) if with_scalars else ())}:
        return None
    # How a fraction is spelled depends on whether it was a float32.
    if float in types and any(type(cell) is float and not cell.is_integer() for cell in cells):
        return None
    return separator.join(
        cell if type(cell) is str else "" if cell is None else as_category(cell) for cell in cells
    )
