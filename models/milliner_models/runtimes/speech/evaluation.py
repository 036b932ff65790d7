"""The word error rate of a model on a folder of recordings with a `transcripts.tsv`."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from milliner_models.errors import InvalidInput
from milliner_models.inputs.files.text import BLOCK_BYTES, utf8_blocks, whole_lines
from milliner_models.runtimes.speech.model import SpeechModel
from milliner_models.runtimes.speech.spelling import words

LIST = "transcripts.tsv"
_LAYOUT = "Each line holds a recording's file name with its extension, a tab, and the text."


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


def evaluate_folder(model: SpeechModel, folder: Path, encoding: str | None = None) -> SpeechScore:
    pairs = []
    for clip, said in read_transcripts(folder, encoding):
        try:
            pairs.append((said, model.transcribe(clip).text))
        except InvalidInput as error:
            raise InvalidInput(f"{clip}: {error}", code=error.code) from error
    return word_errors(pairs)


def read_transcripts(folder: Path, encoding: str | None = None) -> list[tuple[Path, str]]:
    """Each recording and what is said in it. A title and column headings are passed over."""
    listing = folder / LIST
    if not listing.is_file():
        raise InvalidInput(f"{folder} has no {LIST}. {_LAYOUT}")
    with listing.open("rb") as file:
        blocks = whole_lines(utf8_blocks(file.read(BLOCK_BYTES), file, encoding, []))
        lines = [line.decode() for line in b"".join(blocks).splitlines()]
    clips: list[tuple[Path, str]] = []
    for number, line in enumerate(lines, 1):
        name, *cells = (cell.strip().strip('"') for cell in line.split("\t"))
        texts = list(filter(None, cells))
        if not (name or texts):
            continue
        clip = folder / name.replace("\\", "/")
        if not (cells and os.path.isfile(clip)):  # noqa: PTH113 (Path raises for a long name)
            if not clips and not re.search(r"\.\w{3,4}\b", name):
                continue
            problem = f"there is no file {name[:200]!r}" if cells else "there is no tab"
            raise InvalidInput(f"{listing}, line {number}: {problem}. {_LAYOUT}")
        if len(texts) > 1:
            raise InvalidInput(f"{listing}, line {number}: there are over two columns. {_LAYOUT}")
        clips.append((clip, "".join(texts)))
    if not clips:
        raise InvalidInput(f"{listing} names no recording in its folder. {_LAYOUT}")
    return clips


def word_errors(pairs: Iterable[tuple[str, str]]) -> SpeechScore:
    """Each pair is what was said and what was heard."""
    counts = [(edit_distance(words(said), words(heard)), len(words(said))) for said, heard in pairs]
    errors, total = sum(errors for errors, _ in counts), sum(length for _, length in counts)
    if not total:
        raise InvalidInput("The transcripts hold no words to compare with.")
    return SpeechScore(errors / total, errors, total, len(counts))


def edit_distance(said: Sequence[str], heard: Sequence[str]) -> int:
    """Levenshtein's table, a row at a time. A running minimum accounts for added words."""
    others, steps = np.array(heard, str), np.arange(len(heard) + 1)
    row = steps
    for count, word in enumerate(said, 1):
        best = np.minimum(row[:-1] + (others != word), row[1:] + 1)
        row = np.minimum.accumulate(np.append(count, best) - steps) + steps
    return int(row[-1])
