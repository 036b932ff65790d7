"""What becomes of the splits that a data set comes with."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, TypeAlias

from milliner_models.columns.table import counted
from milliner_models.inputs.media.split_names import SplitName

Use: TypeAlias = Literal["learned", "tested", "unused"]

_SAYINGS: dict[Use, str] = {
    "learned": "is learned from",
    "tested": "is the test set",
    "unused": "is not used",
}


class GivenSplit(NamedTuple):
    name: str
    split: SplitName
    files: int


def uses_in_training(splits: Collection[SplitName], has_other_test: bool) -> dict[SplitName, Use]:
    """Training makes its own validation folds, so given ones are worth more as examples."""
    if has_other_test:
        return {"train": "learned", "validation": "learned", "test": "unused"}
    is_tested = "train" in splits and "test" not in splits
    return {
        "train": "learned",
        "validation": "tested" if is_tested else "learned",
        "test": "tested",
    }


def uses_in_scoring(splits: Collection[SplitName]) -> dict[SplitName, Use]:
    order: list[SplitName] = ["test", "validation", "train"]
    scored = min(splits, key=order.index)
    return {split: "tested" if split == scored else "unused" for split in order}


def uses_note(given: Sequence[GivenSplit], uses: dict[SplitName, Use]) -> str:
    ordered = sorted(given, key=lambda each: list(_SAYINGS).index(uses[each.split]))
    sayings = (f"{n} ({counted(count, 'file')}) {_SAYINGS[uses[s]]}" for n, s, count in ordered)
    return f"Splits: {'; '.join(sayings)}."
