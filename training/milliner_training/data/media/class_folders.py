"""A folder with a sub-folder for each class, perhaps within splits -> files and their classes."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from milliner_models.columns.category.grammar import CategoryCodes
from milliner_models.columns.category.inference import find_levels
from milliner_models.columns.matching import as_category, fold
from milliner_models.columns.table import counted, shown
from milliner_models.columns.words import GAPS
from milliner_models.errors import InvalidInput, TooLarge, listed
from milliner_models.inputs.media.folders import Tree, files_in, folder_tree, is_document
from milliner_models.inputs.media.split_names import SplitName, split_of
from milliner_models.spec.schema import Classification, Label, Target
from milliner_training.core.examples import Examples
from milliner_training.data.media.files import Files, LabelledFiles, not_read, printable
from milliner_training.data.media.layout import Part, are_bare_splits, parts_of
from milliner_training.data.media.splits import (
    GivenSplit,
    Use,
    uses_in_scoring,
    uses_in_training,
    uses_note,
)

MAX_CLASSES = 10_000

_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet")


def folder_to_learn(
    folder: Path, inherited: Target | None = None, other_test: Path | bool = False
) -> LabelledFiles:
    """Inherited classes keep their places, and new ones follow them.

    `other_test` is that of `--test`, if any: its folder, or else True.
    """
    live = inherited if isinstance(inherited, Classification) else Classification("class", ())
    found = _Folder(folder, live.classes)
    if are_bare_splits(whole := found.parts[0]) and not whole.name:
        raise InvalidInput(
            f"The sub-folders {', '.join(whole.filled)} of {folder} are splits, not classes. "
            f"Make a sub-folder for each class inside them, such as {whole.filled[0]}/cats."
            f"{found.table_hint()}"
        )
    first = min(found.parts, key=lambda part: (part.split != "train", part.split == "test"))
    parts = found.labelled(list(map(_composed, first.filled)))
    uses = uses_in_training({part.split for part in parts}, bool(other_test))
    if isinstance(other_test, Path) and any(
        Path(next(iter(part.classes[name]))).resolve().is_relative_to(other_test.resolve())
        for part in parts
        for name in part.filled[:1]
        if part.split == "validation"
    ):
        uses["validation"] = "tested"
    learned, tested = (found.used(parts, uses, use) for use in ("learned", "tested"))
    if whole.name:
        found.say_uses(parts, uses)
    classes = _classes(learned, live.classes, found.notes)
    test = found.files(tested, classes) if tested and not other_test else None
    output = Classification(live.target, classes)
    return LabelledFiles(str(folder), output, found.files(learned, classes), test, found.notes)


def folder_to_score(folder: Path, output: Target, notes: list[str]) -> Files:
    """By a model's classes. Of a folder with splits, only the test set is scored."""
    if not isinstance(output, Classification):
        raise InvalidInput(
            f"A folder scores only a classifier. For this model, give a table that names the "
            f"files in {folder} and has their answers."
        )
    found, names = _Folder(folder, output.classes), list(map(as_category, output.classes))
    parts = (found.parts[0].name and found.labelled(names)) or found.parts[:1]
    uses = uses_in_scoring({part.split for part in parts})
    tested, codes = found.used(parts, uses, "tested"), CategoryCodes(names)
    if unknown := [shown(n) for part in tested for n in part.filled if codes.code(n) < 0]:
        raise InvalidInput(
            f"The sub-folders {listed(unknown, 12)} of {folder} are not among the model's "
            f"classes: {listed(list(map(repr, output.classes)), 12)}."
        )
    if parts[0].name:
        found.say_uses(parts, uses)
    files = found.files(tested, output.classes)
    notes += found.notes
    return files


class _Folder:
    def __init__(self, folder: Path, known: Sequence[Label]) -> None:
        self._folder, self._tree = folder, folder_tree(folder)
        codes = CategoryCodes(list(map(as_category, known)))
        self.parts = parts_of(self._tree, lambda name: codes.code(name) >= 0)
        if not any(part.filled for part in self.parts):
            raise InvalidInput(
                f"{folder} has no sub-folders of pictures or recordings. Make one for each class, "
                f"named after it, such as cats/ and dogs/.{self.table_hint()}"
            )
        if max(len(part.classes) for part in self.parts) > MAX_CLASSES:
            raise TooLarge(f"{folder} holds too much; the limit is {MAX_CLASSES:,} classes.")
        self.notes: list[str] = []
        self._note_strays()

    def labelled(self, classes: Sequence[str]) -> list[Part]:
        """A competition's test set has no labels, though it may be in such as test/unknown/."""
        codes, parts = CategoryCodes(classes), []
        for part in self.parts:
            if part.split == "train" or any(codes.code(name) >= 0 for name in part.filled):
                parts.append(part)
                continue
            others = listed([shown(name) for name in part.filled], 4)
            self.notes.append(
                f"{printable(part.name)} is not used, since it has no sub-folder named for a class"
                f"{others and f' (only {others})'}. `milliner predict` gives its files' answers."
            )
        return parts

    @staticmethod
    def used(parts: list[Part], uses: dict[SplitName, Use], use: str) -> list[Part]:
        return [part for part in parts if uses[part.split] == use]

    def say_uses(self, parts: list[Part], uses: dict[SplitName, Use]) -> None:
        given = [
            GivenSplit(printable(p.name), p.split, sum(map(len, p.classes.values()))) for p in parts
        ]
        self.notes.insert(0, uses_note(given, uses))

    def files(self, parts: list[Part], classes: Sequence[Label]) -> Files:
        codes, paths, y = CategoryCodes(list(map(as_category, classes))), [], []
        for part in parts:
            for name in part.filled:
                files = part.classes[name]
                if (code := codes.code(name)) >= 0:
                    paths += files
                    y += [code] * len(files)
                else:
                    self.notes.append(
                        f"Left out the {counted(len(files), 'file')} of {shown(name)} in "
                        f"{printable(part.name)}: no such class is learned."
                    )
        X = np.array(paths, object)
        examples = Examples(X, np.array(y, np.int32), "classification", len(classes))
        return Files(examples, np.array(self._names(paths), object))

    def table_hint(self) -> str:
        tables = [file for file in files_in(self._tree) if file.lower().endswith(_TABLES)]
        if not tables:
            return ""
        return f" If {min(tables, key=len)} has the files' labels, give that, with --target."

    def _note_strays(self) -> None:
        placed = {f for part in self.parts for files in part.classes.values() for f in files}
        others = [file for file in files_in(self._tree) if file not in placed]
        # A split with no classes gets one note, and not one for each file.
        bare = {part.name.rstrip("/") for part in self.parts if not part.filled}
        loose = [f for f in others if not is_document(f) and bare.isdisjoint(Path(f).parts)]
        self.notes += not_read(self._names(loose), "It is in no class's sub-folder.")
        self.notes += not_read(self._names([*filter(is_document, others)]), "It is a document.")
        empty = [repr(name) for p in self.parts for name in p.classes if not p.classes[name]]
        if empty and not self.parts[0].name:
            self.notes.append(f"Sub-folders with nothing to learn from: {', '.join(empty)}.")
        self.notes += _doubts(self._tree, self.parts[0])

    def _names(self, paths: Sequence[str]) -> list[str]:
        start = f"{self._folder}{os.sep}"
        return [printable(path.removeprefix(start)) for path in paths]


def _classes(parts: list[Part], live: Sequence[Label], notes: list[str]) -> tuple[Label, ...]:
    """Spellings are merged as a table's are, but no folder's name is a gap."""
    written = [_composed(name) for p in parts for name, files in p.classes.items() for _ in files]
    spellings, known = sorted(set(written)), list(map(as_category, live))
    words = [name for name in spellings if fold(name) in GAPS]
    names = find_levels(pl.Series(written, dtype=pl.String), (), [*known, *words], []).names
    codes, inherited = CategoryCodes(names), CategoryCodes(known)
    if merged := [
        f"{shown(name)} as {shown(names[code])}"
        for name in spellings
        if (code := codes.code(name)) >= 0 and names[code] != name
    ]:
        notes.append(f"Of the folders' names, read {listed(merged, 12)}.")
    new = [name for name in names if inherited.code(name) < 0]
    return (*known, *new) if new else tuple(live)


def _doubts(tree: Tree, whole: Part) -> list[str]:
    """A lone train/ with sub-folders is taken for a class, which it may not be."""
    return [
        f"Took {shown(name)} for a class. If it is the training set, give it alone."
        for name, entry in tree.items()
        if name in whole.classes and not whole.name and split_of(name) == "train"
        if not isinstance(entry, str) and sum(not isinstance(e, str) for e in entry.values()) > 1
    ]


def _composed(name: str) -> str:
    # macOS spells é as two characters, which an app's "é" would not equal.
    composed = unicodedata.normalize("NFC", name)
    try:
        composed.encode()
    except UnicodeEncodeError:
        raise InvalidInput(f"The folder name {name!a} is not UTF-8 text; rename it.") from None
    return composed
