"""What can be told of the data of a version that stored no distributions.

Its schema knows whether a column had gaps, and the `example` is its commonest category or its
median. Where a median is 0 or 1, the example is another value.
"""

from msgspec import structs

from milliner_models.columns.matching import Vocabulary
from milliner_models.spec.schema import Column, TableInput
from milliner_models.store import Manifest
from milliner_training.pipeline.records.distributions import QUANTILES, Distribution

_QUARTER = len(QUANTILES) // 4
# A column with this share of the importance had more than a few rows of other values.
_IMPORTANT = 0.02
_FEWEST_SUBJECTS, _MOST_ROWS_A_SUBJECT = 50, 30


def likely_columns(
    live: Manifest, table: TableInput, now: list[Distribution]
) -> list[Distribution]:
    """Whatever is not known is taken to be as it is `now`, so that no check objects to it."""
    assert isinstance(live.input, TableInput)
    if not live.rows:  # imported, so its examples are made up
        return now
    shares = {e["column"]: e["share"] for e in live.origin.get("study", {}).get("importances", ())}
    return [
        _likely(old, column, new, shares.get(old.name, 0) >= _IMPORTANT)
        for old, column, new in zip(live.input.columns, table.columns, now, strict=True)
    ]


def has_counted_on(live: Manifest, added: list[Distribution]) -> bool:
    """Whether a whole number, such as a month's, is above live's median in all the added rows."""
    assert isinstance(live.input, TableInput)
    return any(
        isinstance(column.example, float)
        and bool(new.quantiles and not new.zeros)
        and all(value % 1 == 0 for value in new.quantiles)
        and 0 < new.quantiles[0] - column.example <= column.example
        for column, new in zip(live.input.columns, added, strict=True)
    )


def may_know_subjects(live: Manifest) -> bool:
    """Whether it learned a column with so many categories that it may be an identifier."""
    levels = max(live.input.levels) if isinstance(live.input, TableInput) else 0
    return levels >= max(_FEWEST_SUBJECTS, (live.rows or 0) / _MOST_ROWS_A_SUBJECT)


def _likely(before: Column, now: Column, new: Distribution, is_important: bool) -> Distribution:
    rows, example = new.rows, before.example
    if example is None:
        return new
    if new.gaps == rows:
        return Distribution(rows, rows // 2 if before.had_gaps else 0)
    new = structs.replace(new, gaps=new.gaps if before.had_gaps else 0)
    if isinstance(example, str):
        if before.type == "date" or Vocabulary(now.categories).find(example) is not None:
            return structs.replace(new, counts=[], zeros=rows)
        each = rows // len(before.categories)
        return structs.replace(new, counts=[each] * len(before.categories))
    if not new.quantiles or new.quantiles[0] == new.quantiles[-1]:
        return structs.replace(new, zeros=rows // 2, quantiles=[]) if is_important else new
    lower, median, upper = new.quantiles[_QUARTER:-_QUARTER:_QUARTER]
    if min(example, new.quantiles[0]) <= 0 or new.zeros > rows / 10 or lower <= 1 <= upper:
        return new
    if lower <= example <= upper or lower == median:
        return new
    return structs.replace(new, quantiles=[value * example / median for value in new.quantiles])
