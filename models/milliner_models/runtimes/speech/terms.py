"""A caller's names and jargon, and which of them a few words might be a mishearing of."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher

import numpy as np

from milliner_models.runtimes.speech.spelling import words
from milliner_models.spec.arrays import Array
from milliner_models.spec.hints import MAX_TERM_CHARACTERS, Hints

# In a prompt, what lies between two of these is a term if it is short, and otherwise a sentence.
_SEPARATOR = re.compile(r"[,;\n，、；。]|[.:!?](?:\s|$)")
_MOST_WORDS = 3
_AROUND = " \t\r\"'“”‘’()[]*•-"
# Spellings of one sound, and letters that are written twice.
_ALIKE = str.maketrans("cqzyw", "kksiu")
_DOUBLED = re.compile(r"(.)\1+")
_LEAST_SIMILARITY = 0.45
# Any word is a letter away from a short term, so one of fewer letters than this counts for less.
_ENOUGH_LETTERS = 6
# A term is no reason to change the form of a word, or to turn it into its opposite.
_PREFIX, _SUFFIX = "(?:un|in|im|dis|non|re)?", "(?:e?[sdr]|ing|ly|nt|th|ve)?"
_CLITIC = re.compile("(n['’]t|['’](s|re|ve|ll|d|m))$")
_BUCKETS = 64


class Terms:
    def __init__(self, hints: Hints, is_common: Callable[[str], bool]) -> None:
        given = (*hints.terms, *_in_prompt(hints.prompt, is_common))
        self.texts = list(dict.fromkeys(_CLITIC.sub("", text) for text in given if words(text)))
        self._keys = [_key(text) for text in self.texts]
        self._counts = np.array([_letter_counts(key) for key in self._keys]).reshape(-1, _BUCKETS)
        self._lengths = self._counts.sum(axis=1)

    @property
    def longest(self) -> int:
        """In letters."""
        return int(self._lengths.max())

    def like(self, heard: str) -> Iterator[tuple[str, float]]:
        """Each term that is spelled much alike, with a likeness from 0 to 1."""
        key = _key(heard)
        parts = {key, *map(_key, heard.split())}
        # Letters in common, in any order, bound the similarity and are quick to count.
        shared = np.minimum(self._counts, _letter_counts(key)).sum(axis=1)
        bounds = 2 * shared / (self._lengths + len(key))
        matcher = SequenceMatcher(b=key, autojunk=False)
        for place in np.flatnonzero(bounds >= _LEAST_SIMILARITY):
            matcher.set_seq1(term := self._keys[place])
            likeness = (matcher.ratio() - _LEAST_SIMILARITY) / (1 - _LEAST_SIMILARITY)
            if likeness > 0 and (term == key or not any(_are_forms(term, part) for part in parts)):
                yield self.texts[place], likeness * min(len(term) / _ENOUGH_LETTERS, 1)


def _are_forms(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return shorter in longer and bool(re.fullmatch(_PREFIX + re.escape(shorter) + _SUFFIX, longer))


def _in_prompt(prompt: str, is_common: Callable[[str], bool]) -> Iterator[str]:
    for part in _SEPARATOR.split(prompt):
        said = [word for raw in part.split() if (word := raw.strip(_AROUND))]
        found = [" ".join(said)] if len(said) <= _MOST_WORDS else []
        found += (word for word in said if not is_common(word))
        yield from (term for term in found if len(term) <= MAX_TERM_CHARACTERS)


def _key(text: str) -> str:
    letters = unicodedata.normalize("NFKD", "".join(words(text))).replace("ph", "f")
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return _DOUBLED.sub(r"\1", plain.translate(_ALIKE))


def _letter_counts(key: str) -> Array:
    return np.bincount([ord(letter) % _BUCKETS for letter in key], minlength=_BUCKETS)
