"""Which category a text means."""

from collections.abc import Sequence

from milliner_models.columns.matching import Vocabulary, fold, without_added_zero
from milliner_models.columns.words import GAPS, TRUTHS

GAP, UNSEEN = -1, -2
# What stands for the categories that a column does not list.
OTHER = "(other)"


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
        if code is not None or (code := self.exact.get(without_added_zero(text))) is not None:
            return code
        folded = fold(text)
        return GAP if folded in GAPS else self._truths.get(TRUTHS.get(folded), UNSEEN)
