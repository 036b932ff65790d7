"""Tokens <-> words."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from milliner_models.runtimes.speech.settings import SpeechSettings

# Scripts with no spaces between words, by the start of their letters' names in Unicode.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "MYANMAR", "KHMER", "TIBETAN")
# Finite, so that it can be multiplied by a probability of nought.
BANNED = -1e4
# A surrogate stands for a byte of a character that began earlier.
_ENDING = re.compile(r"(n?['’]\w{0,2})?[^\w\udc80-\udcff]*")


class Vocabulary:
    def __init__(self, settings: SpeechSettings) -> None:
        self.spellings = settings.vocabulary
        # Added to the scores, it leaves only text and its end.
        self.bias = np.array([0 if text else BANNED for text in self.spellings], np.float32)
        self.bias[list(settings.suppressed)] = BANNED
        self.bias[settings.end] = 0

    @cached_property
    def tokens(self) -> dict[bytes, int]:
        """By their spelling. Of two that are spelled alike, the later is the usual one."""
        allowed = np.flatnonzero(self.bias == 0).tolist()
        return {self.spellings[token]: token for token in allowed if self.spellings[token]}

    def text(self, tokens: Sequence[int]) -> str:
        """With the space before it, if it has one."""
        return b"".join(self.spellings[token] for token in tokens).decode(errors="ignore")

    def words(self, tokens: Sequence[int]) -> list[tuple[int, int]]:
        """Each word's first token and the one after its last. Marks stay with their word.

        In a script with no spaces, a word is the fewest tokens that spell whole characters.
        """
        starts: list[int] = []
        for place, token in enumerate(tokens):
            spelling = self.spellings[token]
            if not starts or (
                (spelling[:1].isspace() or self._begins_unspaced(tokens[place : place + 3]))
                and any(map(str.isalnum, self.text(tokens[starts[-1] : place])))
            ):
                starts.append(place)
        return list(pairwise([*starts, len(tokens)]))

    def stem_end(self, tokens: Sequence[int], first: int, last: int) -> int:
        """Where the word of these tokens ends, without its marks or an ending such as `'s`."""
        ends = range(first + 1, last + 1)
        return next(
            end
            for end in ends
            if _ENDING.fullmatch(
                b"".join(self.spellings[t] for t in tokens[end:last]).decode(
                    errors="surrogateescape"
                )
            )
        )

    def _begins_unspaced(self, tokens: Sequence[int]) -> bool:
        # Only a byte from 0xE0 on begins one of their characters.
        letter = self.text(tokens)[:1] if self.spellings[tokens[0]][:1] >= b"\xe0" else ""
        return letter.isalpha() and unicodedata.name(letter, "").startswith(_UNSPACED)
