"""Good and bad retrains of a folder of pictures."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageEnhance

from benchmarks.retrain.trials import Retrain

# Each file with its class.
Labelled: TypeAlias = list[tuple[Path, str]]


def halves(source: Path, each: int, random: np.random.Generator) -> tuple[Labelled, Labelled]:
    """Two sets with `each` pictures of every class, from the folders named after the classes."""
    files = sorted(
        (path.parent.name, path) for path in source.rglob("*") if path.suffix in (".jpg", ".png")
    )
    first, second = [], []
    for name, found in itertools.groupby(files, key=lambda pair: pair[0]):
        paths = [path for _, path in found]
        chosen = [(paths[place], name) for place in random.permutation(len(paths))[: 2 * each]]
        first += chosen[:each]
        second += chosen[each:]
    return first, second


def linked(files: Labelled, folder: Path) -> Path:
    for number, (path, name) in enumerate(files):
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / f"{number}{path.suffix}").symlink_to(path.absolute())
    return folder


def retrains_of(
    first: Labelled, second: Labelled, scratch: Path, random: np.random.Generator
) -> Iterator[Retrain]:
    """Five good ones and five bad."""
    folders = (scratch / str(number) for number in itertools.count())
    classes = sorted({name for _, name in first})
    one, other = random.choice(classes, 2, replace=False).tolist()
    sound = {"the same data": first, "more rows": first + second[::2], "fresh rows": second}
    for kind, files in sound.items():
        yield Retrain(
            kind, False, "", linked(files, next(folders)), {"seed": int(random.integers(3))}
        )
    extra = [pair for pair in second if pair[1] == one]
    yield Retrain("more rows", False, f"of {one}", linked(first + extra, next(folders)))
    yield Retrain("a month older", False, "retouched", _retouched(first, next(folders)))

    def shuffled(names: list[str]) -> list[str]:
        return list(random.permutation(names))

    def swapped(names: list[str]) -> list[str]:
        return [{one: other, other: one}.get(name, name) for name in names]

    def lost(names: list[str]) -> list[str]:
        return [other if name == one and place % 2 else name for place, name in enumerate(names)]

    faults = [
        ("labels shuffled", shuffled),
        *[("labels inverted", swapped), ("labels partly lost", lost)] * 2,
    ]
    bases = itertools.cycle(random.permutation(list(sound)).tolist())
    for (kind, fault), base in zip(faults, bases, strict=False):
        paths, names = zip(*sound[base], strict=True)
        files = list(zip(paths, fault(list(names)), strict=True))
        yield Retrain(kind, True, f"{base}, {one} and {other}", linked(files, next(folders)))


def _retouched(files: Labelled, folder: Path) -> Path:
    """Near copies: a little brighter, and compressed again."""
    for number, (path, name) in enumerate(files):
        (folder / name).mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            ImageEnhance.Brightness(image).enhance(1.03).save(folder / name / f"{number}.jpg")
    return folder
