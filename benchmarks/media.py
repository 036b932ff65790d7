"""Accuracy and memory of models trained from folders: `media [CASE ...]`."""

import tempfile
from collections.abc import Callable, Iterator
from itertools import starmap
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, MILLINER, print_table, run_measured
from benchmarks.networks import fashion
from benchmarks.networks.accuracy import write_pictures
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.store import Store
from milliner_models.system.cores import usable_cores
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.core.metrics import predict_scores
from milliner_training.core.options import Options
from milliner_training.pipeline.media.warm_start import DEFAULT_BACKBONE, QUICK_BACKBONE
from milliner_training.pipeline.planning import plan, read_labelled

_HELD_OUT_SPEAKERS = (("george", "theo"), ("jackson", "nicolas"), ("lucas", "yweweler"))
_NOISE_DECIBELS = 15
_TRANSFER_TEST_PICTURES = 2000
_MEMORY_SIDE = 32


def main(argv: list[str]) -> None:
    cases = {"spoken": _spoken, "speaker": _speaker, "transfer": _transfer, "memory": _memory}
    for name in argv or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch))


def _spoken(scratch: Path) -> None:
    _split_clips(scratch, "*.wav", lambda speaker, index: index < 5)
    print_table(["spoken digits", "accuracy"], [["official test clips", _accuracy(scratch)]])


def _speaker(scratch: Path) -> None:
    """One speaker's score swings by several points with the seed, so all six take a turn."""

    def accuracies(pair: tuple[str, str], augment: bool) -> list[float]:
        folder = scratch / f"{pair[0]}-{augment}"
        _split_clips(folder, "*[02468].wav", lambda speaker, index: speaker in pair)
        predictor, test = _fit(folder, augment=augment)
        hiss = np.random.default_rng(0).standard_normal(test.X.shape, np.float32)
        hiss *= test.X.std(axis=1, keepdims=True) / 10 ** (_NOISE_DECIBELS / 20)
        return [_share_right(predictor, X, test.y) for X in (test.X, test.X + hiss)]

    def row(title: str, augment: bool) -> list[str]:
        means = np.mean([accuracies(pair, augment) for pair in _HELD_OUT_SPEAKERS], axis=0)
        return [title, *(f"{mean:.1%}" for mean in means)]

    header = ["speakers held out two at a time", "as recorded", f"hiss {_NOISE_DECIBELS} dB down"]
    print_table(header, starmap(row, [("augmented", True), ("not augmented", False)]))


def _transfer(scratch: Path) -> None:
    X, y = fashion.load("train")
    few = np.concatenate([np.flatnonzero(y == label)[:20] for label in range(10)])
    write_pictures(scratch / "train", X[few], y[few])
    X, y = fashion.load("t10k")
    write_pictures(scratch / "test", X[:_TRANSFER_TEST_PICTURES], y[:_TRANSFER_TEST_PICTURES])

    def rows() -> Iterator[list[str]]:
        for name, backbone in (("DINOv2", DEFAULT_BACKBONE), ("resnet18", QUICK_BACKBONE)):
            yield [f"{name} backbone", _accuracy(scratch, start_from=backbone)]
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
        command = [*MILLINER, "train", folder, "--name", f"p{count}"]
        command += ["--store", scratch / "store", "--set", "max_iter=1"]
        peak, pixels = run_measured(scratch, *command)[1] * 2**20, count * _MEMORY_SIDE**2 * 3
        megabytes = [f"{size / 1e6:,.0f} MB" for size in (peak, pixels, 4 * pixels)]
        return [f"{count:,}", *megabytes]

    header = ["pictures", "peak memory", "pixels as uint8", "pixels as float32"]
    print_table(header, map(row, (1000, 100_000)))


def _accuracy(folder: Path, kind: str = "auto", start_from: str | None = None) -> str:
    predictor, test = _fit(folder, kind, start_from)
    return f"{_share_right(predictor, test.X, test.y):.1%}"


def _share_right(predictor: Step, X: Array, y: Array) -> float:
    return float(np.mean(predict_scores(predictor, X, usable_cores()).argmax(axis=1) == y))


def _fit(
    folder: Path, kind: str = "auto", start_from: str | None = None, augment: bool = True
) -> tuple[Step, Examples]:
    """Learns from all of `train` with the default settings, and reads `test`."""
    options = Options(name="media", model=kind, start_from=start_from, augment=augment)
    store, test = Store(folder / "store"), folder / "test"
    dataset, learner = plan(folder / "train", options, store, lambda _: None)
    predictor = learner.fit(dataset.examples, Context(threads=usable_cores())).predictor
    return predictor, read_labelled(test, dataset.input, dataset.output, None, [])


def _split_clips(folder: Path, pattern: str, is_test: Callable[[str, int], bool]) -> None:
    for clip in (DATA / "spoken-digits").glob(f"*/{pattern}"):
        digit, speaker, index = clip.stem.split("_")
        link = folder / ("test" if is_test(speaker, int(index)) else "train") / digit / clip.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(clip)
