"""Taking categories out of a column's list, and giving their rows one level to share."""

import numpy as np
from msgspec import structs

from milliner_models.columns.category.grammar import GAP, OTHER, UNSEEN, CategoryCodes
from milliner_models.columns.rarity import Census
from milliner_models.columns.table import counted, shown
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column


def without_rare(
    column: Column, values: Array, census: Census, notes: list[str]
) -> tuple[Column, Array]:
    is_common = census.are_common(values, column.levels)
    if is_common.all():
        return column, values
    kept = [name for name, common in zip(column.categories, is_common, strict=False) if common]
    # The matching that predictions use: a rare `Y` may now be read as `yes`, and `-` as a gap.
    recoded = [*map(CategoryCodes(kept).code, column.categories), UNSEEN, GAP]
    codes = np.array(recoded, np.int32)[np.fmax(values, -1).astype(np.intp)]
    had_gaps = column.had_gaps or GAP in recoded[:-1]
    pooled = structs.replace(column, had_gaps=had_gaps, optional=column.optional or had_gaps)
    pooled, values = with_categories(pooled, kept, codes, census)
    if rows := int(np.count_nonzero(codes == UNSEEN)):
        fate = "share one level with unseen values" if pooled.other else "count as missing"
        notes.append(
            f"In {shown(column.name)}, the values that {census.few} hold are kept out of the "
            f"model, and {fate}: {counted(rows, 'row')} ({rows / len(codes):.1%})."
        )
    return pooled, values


def with_categories(
    column: Column, names: list[str], codes: Array, census: Census
) -> tuple[Column, Array]:
    """Rows whose code is UNSEEN share the level `other`, unless even together they are few."""
    is_unlisted = codes == UNSEEN
    values = np.where(codes < 0, np.float32(np.nan), codes.astype(np.float32))
    if other := census.is_common(is_unlisted):
        values[is_unlisted] = len(names)
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    example = names[int(counts.argmax())] if names else OTHER if other else None
    return structs.replace(column, categories=tuple(names), other=other, example=example), values
