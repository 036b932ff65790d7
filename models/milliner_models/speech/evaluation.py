"""The word error rate of a model on a folder of recordings with a `transcripts.tsv`."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from milliner_models.errors import InvalidInput
from milliner_models.speech.model import SpeechModel

LIST = "transcripts.tsv"


class SpeechScore(Struct, frozen=True):
    """`errors` counts the words changed, left out or added; the rate is that over `words`."""

    word_error_rate: float
    errors: int
    words: int
    clips: int

    def __str__(self) -> str:
        return (
            f"Word error rate {self.word_error_rate:.1%} "
            f"({self.errors:,} errors in {self.words:,} words, {self.clips:,} clips)"
        )


def evaluate_folder(model: SpeechModel, folder: str | os.PathLike[str]) -> SpeechScore:
    pairs = []
    for clip, said in read_transcripts(Path(folder)):
        try:
            pairs.append((said, model.transcribe(clip.read_bytes()).text))
        except InvalidInput as error:
            raise InvalidInput(f"{clip}: {error}", code=error.code) from error
    return word_errors(pairs)


def read_transcripts(folder: Path) -> list[tuple[Path, str]]:
    listing = folder / LIST
    if not listing.is_file():
        raise InvalidInput(f"{folder} has no {LIST}, with lines of a file name, a tab and its text.")
    clips = []
    for number, line in enumerate(listing.read_text().splitlines(), 1):
        name, tab, said = line.partition("\t")
        clips.append((folder / name, said))
    return clips


def word_errors(pairs: Iterable[tuple[str, str]]) -> SpeechScore:
    """Each pair is what was said and what was heard."""
    counts = [(edit_distance(words(said), words(heard)), len(words(said))) for said, heard in pairs]
    errors, total = sum(errors for errors, _ in counts), sum(length for _, length in counts)
    if not total:
        raise InvalidInput("The transcripts hold no words to compare with.")
    return SpeechScore(errors / total, errors, total, len(counts))


def words(text: str) -> list[str]:
    """Without case or punctuation. Other spellings, such as `7` and `seven`, stay different."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("’", "")
    return "".join(" " if unicodedata.category(c)[0] == "P" else c for c in folded).split()


def edit_distance(said: Sequence[str], heard: Sequence[str]) -> int:
    """Levenshtein's table, a row at a time. A running minimum accounts for added words."""
    others, steps = np.array(heard, str), np.arange(len(heard) + 1)
    row = steps
    for count, word in enumerate(said, 1):
        best = np.minimum(row[:-1] + (others != word), row[1:] + 1)
        row = np.minimum.accumulate(np.append(count, best) - steps) + steps
    return int(row[-1])
