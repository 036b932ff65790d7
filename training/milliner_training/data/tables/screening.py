"""Takes out of a table's schema whatever only a few rows hold, before anything learns from it.

A model that never had a value cannot give it away: not in its metadata, a download or an answer.
"""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from msgspec import structs

from milliner_models.columns.continuous.screening import without_rare_gaps
from milliner_models.columns.inference import TypedColumn
from milliner_models.columns.rarity import Census
from milliner_models.columns.registry import type_of
from milliner_models.columns.table import shown
from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, Regression, Target


def screen_target(output: Target, cells: pl.Series) -> Target:
    """The rows with a word for a gap have no target, and so no subject."""
    if not isinstance(output, Regression) or output.column is None:
        return output
    column = without_rare_gaps(output.column, cells, Census(len(cells)))
    return structs.replace(output, column=column)


def screen_columns(
    features: Sequence[tuple[Column, Array]],
    typed_columns: Sequence[TypedColumn],
    wanted: Collection[str],
    census: Census,
    notes: list[str],
) -> list[tuple[Column, Array]]:
    """A column with nothing left is dropped, unless it is `wanted`. Even its name may be rare."""
    typed, kept = {each.cells.name: each for each in typed_columns}, []
    for before, given in features:
        name, said = before.name, list[str]()
        column, values = type_of(before).screened(typed[name], given, census, said)
        if name in wanted or not (reason := _nothing_left(before, column, values, census)):
            kept.append((column, values))
            notes += said
        else:
            notes.append(f"Left out {shown(name)}: {reason}.")
    if not kept:
        raise InvalidInput(" ".join(["The table has no column to learn from.", *notes[-10:]]))
    return kept


def _nothing_left(before: Column, column: Column, values: Array, census: Census) -> str | None:
    is_filled = values != "" if values.dtype == object else ~np.isnan(values)
    if before.categories and not column.categories and (is_filled.all() or not is_filled.any()):
        return f"each of its values is held by {census.few}, and a model must not reveal those"
    if column.had_gaps and not census.is_common(is_filled):
        return f"{census.few} have a value in it"
    return None
