"""The rules for fields and values that rows of JSON and table files share."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from milliner_models.columns.matching import Vocabulary, fold, fold_name
from milliner_models.columns.words import GAPS, TRUTHS
from milliner_models.errors import InvalidInput
from milliner_models.spec.schema import Column

MAX_WARNINGS = 100
GAP, UNSEEN = -1, -2

_EPOCH, _DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)


def iso_days(text: str) -> float:
    """Days since 1970-01-01 UTC, or ValueError. A time with no zone counts as UTC."""
    # Python would find a date and a time in 1701011212345, which counts milliseconds.
    if text[:8].isdigit() and text[8:9] not in ("", "T", " "):
        raise ValueError(text)
    moment = datetime.fromisoformat(text)
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) / _DAY


def is_flag(column: Column) -> bool:
    """Whether a number column looks like one of 0 and 1, which may also come as false and true."""
    return column.type == "number" and column.example in (0, 1)


class CategoryCodes:
    """Finds a text's code, or GAP or UNSEEN. A yes-or-no column takes any spelling of those."""

    def __init__(self, categories: Sequence[str]) -> None:
        self._vocabulary = Vocabulary(categories)
        self.exact = self._vocabulary.exact
        truths = [TRUTHS.get(fold(category)) for category in categories[:3]]
        two_sided = len(truths) == 2 and set(truths) == {False, True}
        self._truths = {truth: code for code, truth in enumerate(truths)} if two_sided else {}

    def code(self, text: str) -> int:
        code = self._vocabulary.find(text)
        if code is not None:
            return code
        folded = fold(text)
        return GAP if folded in GAPS else self._truths.get(TRUTHS.get(folded), UNSEEN)


def claims(names: Sequence[str], wanted: Vocabulary) -> list[list[int]]:
    """For each wanted name, the places in `names` that spell it: the exact ones, if any are."""
    exact: list[list[int]] = [[] for _ in wanted.exact]
    folded: list[list[int]] = [[] for _ in wanted.exact]
    for place, name in enumerate(names):
        if (index := wanted.find(name)) is not None:
            (exact if name in wanted.exact else folded)[index].append(place)
    return [first or second for first, second in zip(exact, folded, strict=True)]


def check_absent(column: Column, spare: Sequence[str], row: int | None = None) -> None:
    """Refuse a table or a row without this column, unless the column is optional.

    Even then, a `spare` name that nearly spells it is taken for a mistake.
    """
    from difflib import get_close_matches

    lacks = "The table has no column" if row is None else f"Row {row} has no field"
    spellings = {fold_name(name): name for name in spare}
    if near := get_close_matches(fold_name(column.name), spellings, 1, 0.85):
        raise InvalidInput(
            f"{lacks} {column.name!r}, but has {spellings[near[0]]!r}. Is that a misspelling?",
            code="misspelt_field",
            row=row,
            field=column.name,
        )
    if not column.optional:
        hint = "" if row is None else " Send null if its value is not known."
        raise InvalidInput(
            f"{lacks} {column.name!r}, which the model needs.{hint}",
            code="missing_field",
            row=row,
            field=column.name,
        )
