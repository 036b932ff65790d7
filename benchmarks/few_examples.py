"""Photos and sounds from few examples, and "none of these": `few_examples [CASE ...]`."""

import argparse
import io
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import milliner
from benchmarks.harness import DATA, print_table
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.inputs.media.wav_writing import encode_wav
from milliner_training.pipeline.media.warm_start import QUICK_BACKBONE

_DRAWS = 10


def main(argv: list[str]) -> None:
    cases = {"photos": _photos, "resnet": _resnet, "sounds": _sounds}
    parser = argparse.ArgumentParser(prog="python -m benchmarks few_examples", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(cases)}")
    parser.add_argument("--others", type=Path, help="a folder of pictures of other things")
    arguments = parser.parse_args(argv)
    others = sorted(arguments.others.iterdir()) if arguments.others else []
    for name in arguments.cases or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[name](Path(scratch), others)


def _photos(scratch: Path, others: list[Path]) -> None:
    classes = [sorted(folder.iterdir()) for folder in sorted((DATA / "photos/train").iterdir())]

    def draw(seed: int) -> list[Path]:
        random = np.random.default_rng(seed)
        return [files[at] for files in classes for at in random.permutation(len(files))[:10]]

    few = [_photo_figures(scratch, f"few{seed}", draw(seed), others) for seed in range(_DRAWS)]
    every = _photo_figures(scratch, "all", [file for files in classes for file in files], others)
    rows = [_row("10 a class, mean", np.mean(few, axis=0)), _row("50 a class", every)]
    rows[1:1] = [_row("lowest", np.min(few, axis=0)), _row("highest", np.max(few, axis=0))]
    print_table(["DINOv2", "s", "MB", "right", "own flagged", "others", "blanks"], rows)


def _resnet(scratch: Path, others: list[Path]) -> None:
    def row(train: str) -> list[str]:
        files = sorted((DATA / "photos/train").glob("*/*"))
        options = {"start_from": QUICK_BACKBONE, "settings": {"train": train}}
        return _row(f"train={train}", _photo_figures(scratch, train, files, others, **options))

    header = ["resnet18, 50 a class", "s", "MB", "right", "own flagged", "others", "blanks"]
    print_table(header, map(row, ("head", "all")))


def _photo_figures(
    scratch: Path, name: str, files: list[Path], others: list[Path], **options: Any
) -> list[float]:
    model, costs = _trained(scratch, name, files, **options)
    test = sorted((DATA / "photos/test").glob("*/*"))
    flagged = (_flagged(model, some) for some in (others, [*_blank_frames()]))
    return [*costs, *_right_and_flagged(model, test, test), *flagged]


def _sounds(scratch: Path, _: list[Path]) -> None:
    files, speech = sorted((DATA / "sounds").glob("*/*")), sorted((DATA / "speech").glob("*.flac"))
    noise = np.random.default_rng(0).normal(size=(12, 80_000))
    hiss = [encode_wav(x, 16_000) for x in noise * np.geomspace(3e-4, 1e-2, len(noise))[:, None]]

    def figures(fold: str) -> list[float]:
        test = [file for file in files if file.name.startswith(fold)]
        model, costs = _trained(scratch, f"fold{fold}", sorted(set(files) - set(test)))
        low = [encode_wav(decode_audio(f.read_bytes(), 8000, 60).clip(-1, 1), 8000) for f in test]
        right, own = _right_and_flagged(model, test, test)
        others = (_flagged(model, some) for some in (speech, hiss))
        return [*costs, right, _right_and_flagged(model, low, test)[0], own, *others]

    folds = {fold: figures(fold) for fold in "1234"}
    rows = [_row(*each) for each in [*folds.items(), ("mean", np.mean([*folds.values()], axis=0))]]
    header = ["fold held out", "s", "MB", "right", "at 8 kHz", "own flagged", "speech", "hiss"]
    print_table(header, rows)


def _trained(
    scratch: Path, name: str, files: list[Path], **options: Any
) -> tuple[Any, list[float]]:
    """With the seconds that it took, and the megabytes of its ONNX file."""
    for file in files:
        (folder := scratch / name / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / file.name).symlink_to(file)
    store, start = scratch / "store", time.perf_counter()
    milliner.train(scratch / name, name=name, store=store, quiet=True, **options)
    costs = [time.perf_counter() - start, (store / name / "1/model.onnx").stat().st_size / 1e6]
    return milliner.load(name, store=store), costs


def _right_and_flagged(model: Any, examples: Sequence[object], files: list[Path]) -> list[float]:
    answer = model.predict(examples)
    right = np.equal(answer.predictions, [file.parent.name for file in files]).mean()
    return [float(right), len(answer.warnings) / len(files)]


def _flagged(model: Any, examples: Sequence[object]) -> float:
    return len(model.predict(examples).warnings) / len(examples) if examples else np.nan


def _blank_frames() -> Iterator[bytes]:
    grain = np.random.default_rng(0).normal(size=(480, 640, 3))
    for colour in (0, 8, 128, 255, (200, 60, 40), (190, 185, 175)):
        for level in (0, 4):
            frame = (grain * level + colour).clip(0, 255).astype(np.uint8)
            Image.fromarray(frame).save(file := io.BytesIO(), "JPEG")
            yield file.getvalue()


def _row(title: str, figures: Iterable[float]) -> list[str]:
    seconds, megabytes, *shares = figures
    return [title, f"{seconds:.0f}", f"{megabytes:.1f}", *(f"{share:.1%}" for share in shares)]
