"""How names and categories match: exactly first, then whatever their letter case and spacing."""

import re
import unicodedata
from collections.abc import Iterable

_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_BETWEEN_WORDS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W_]+")


def fold(text: str) -> str:
    """The form in which two spellings of one value are equal. `1.0` is `1`; `007` stays `007`."""
    folded = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    return whole[1] if (whole := _WHOLE_WITH_POINT.fullmatch(folded)) else folded


def fold_name(name: str) -> str:
    """As `fold`, for a column's name, where `Body Mass` is also `body_mass`."""
    return fold(name.replace("_", " "))


def name_words(name: str) -> str:
    """`createdAt` and `created_at` are both "created at"."""
    return _BETWEEN_WORDS.sub(" ", name).lower().strip()


def as_category(value: str | bool | int | float) -> str:
    """The text of a value that arrived typed, so that true, 1 and 1.0 match as they do in CSV."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def as_text(value: str | bool | int | float) -> str:
    """For a typed value among texts. 1.125 gains a zero, so that its point cannot be taken for
    a separator of thousands.
    """
    text = as_category(value)
    return f"{text}0" if isinstance(value, float) and _LIKE_THOUSANDS.fullmatch(text) else text


def without_added_zero(text: str) -> str:
    """Undoes `as_text`."""
    return text[:-1] if text.endswith("0") and _LIKE_THOUSANDS.fullmatch(text[:-1]) else text


class Vocabulary:
    """Finds a text's place in a list. Entries that fold alike can only be matched exactly."""

    def __init__(self, entries: Iterable[str], *, names: bool = False) -> None:
        self._fold = fold_name if names else fold
        self.exact = {entry: place for place, entry in enumerate(entries)}
        self._folded: dict[str, int | None] = {}
        for entry, place in self.exact.items():
            folded = self._fold(entry)
            self._folded[folded] = None if folded in self._folded else place

    def find(self, text: str) -> int | None:
        for spelling in (text, text.strip()):
            if spelling in self.exact:
                return self.exact[spelling]
        return self._folded.get(self._fold(text))
