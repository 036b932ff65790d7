"""Accuracy and memory of models trained from folders: `media [CASE ...]`."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, print_table, run_measured
from benchmarks.networks import fashion
from benchmarks.networks.accuracy import write_pictures
from milliner_models.machine import usable_cores
from milliner_models.store import Store
from milliner_training.learning import Context
from milliner_training.media import load_labelled_folder, plan_folder
from milliner_training.media.starting import DEFAULT_BACKBONE
from milliner_training.scoring import scores_of

_HELD_OUT_SPEAKERS = ("george", "jackson")
_TRANSFER_TEST_PICTURES = 2000
_MEMORY_SIDE = 32


def main(argv: list[str]) -> None:
    cases = {"spoken": _spoken, "speaker": _speaker, "transfer": _transfer, "memory": _memory}
    for name in argv or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))


def _spoken(scratch: Path) -> None:
    _split_clips(scratch, lambda speaker, index: index < 5)
    print_table(["spoken digits", "accuracy"], [["official test clips", _accuracy(scratch)]])


def _speaker(scratch: Path) -> None:
    def row(name: str) -> list[str]:
        _split_clips(scratch / name, lambda speaker, index: speaker == name)
        return [name, _accuracy(scratch / name), _accuracy(scratch / name, augment=False)]

    print_table(["held-out speaker", "augmented", "not augmented"], map(row, _HELD_OUT_SPEAKERS))


def _transfer(scratch: Path) -> None:
    X, y = fashion.load("train")
    few = np.concatenate([np.flatnonzero(y == label)[:20] for label in range(10)])
    write_pictures(scratch / "train", X[few], y[few])
    X, y = fashion.load("t10k")
    write_pictures(scratch / "test", X[:_TRANSFER_TEST_PICTURES], y[:_TRANSFER_TEST_PICTURES])

    def rows() -> Iterator[list[str]]:
        yield ["resnet18 backbone", _accuracy(scratch, start_from=DEFAULT_BACKBONE)]
        for kind in ("cnn", "mlp", "linear"):
            yield [f"{kind} from nothing", _accuracy(scratch, kind)]

    print_table(["Fashion-MNIST, 20 pictures a class", "accuracy"], rows())


def _memory(scratch: Path) -> None:
    """One epoch through the whole command, on tinted copies of Fashion-MNIST."""
    X, y = fashion.load("train")
    margin = (_MEMORY_SIDE - X.shape[1]) // 2
    X = np.pad(X, [(0, 0), (margin, margin), (margin, margin), (0, 0)])

    def row(count: int) -> list[str]:
        folder, chosen = scratch / str(count), np.arange(count) % len(X)
        tints = np.random.default_rng(0).uniform(0.3, 1, (count, 3))
        tinted = ((X[row] * tint).astype(np.uint8) for row, tint in zip(chosen, tints, strict=True))
        write_pictures(folder, tinted, y[chosen])
        command = [sys.executable, "-m", "milliner", "train", folder, "--name", f"p{count}"]
        command += ["--store", scratch / "store", "--set", "max_iter=1"]
        peak, pixels = run_measured(scratch, *command)[1] * 2**20, count * _MEMORY_SIDE**2 * 3
        megabytes = [f"{size / 1e6:,.0f} MB" for size in (peak, pixels, 4 * pixels)]
        return [f"{count:,}", *megabytes]

    header = ["pictures", "peak memory", "pixels as uint8", "pixels as float32"]
    print_table(header, map(row, (1000, 100_000)))


def _accuracy(
    folder: Path, kind: str = "auto", start_from: str | None = None, augment: bool = True
) -> str:
    """Learns from all of `train` with the default settings, and scores `test`."""
    dataset, learner = plan_folder(
        folder / "train",
        kind=kind,
        settings={},
        start_from=start_from,
        augment=augment,
        store=Store(folder / "store"),
        inherit=None,
        say=lambda _: None,
    )
    predictor = learner.fit(dataset.examples, Context(threads=usable_cores())).predictor
    test = load_labelled_folder(folder / "test", dataset.input, dataset.output)
    right = scores_of(predictor, test.X, usable_cores()).argmax(axis=1) == test.y
    return f"{right.mean():.1%}"


def _split_clips(folder: Path, is_test: Callable[[str, int], bool]) -> None:
    for clip in (DATA / "spoken-digits").glob("*/*.wav"):
        digit, speaker, index = clip.stem.split("_")
        link = folder / ("test" if is_test(speaker, int(index)) else "train") / digit / clip.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(clip)
