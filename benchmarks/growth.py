"""Time and peak memory of whole commands, at a usual size and at ten times that."""

import tempfile
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, MILLINER, print_table, run_measured
from benchmarks.made_up import made_up_table
from milliner.demo.models import SPEECH
from milliner_models.inputs.media.audio import decode_audio

_TRAIN = "--target y --name m --new-schema --model boosting --set n_estimators=100"


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _measure(f"import {SPEECH} --name speech", Path(folder))
        header = ["command", "usual size", "seconds", "peak MB", "ten times: seconds", "peak MB"]
        print_table(header, _rows(Path(folder)))


def _rows(folder: Path) -> Iterator[list[object]]:
    clips = [decode_audio(path.read_bytes(), 16_000) for path in sorted(DATA.glob("speech/*.flac"))]
    for times in (1, 10):
        made_up_table(20, 2, 2, 50_000 * times).write_csv(folder / f"long-{times}.csv")
        made_up_table(200 * times, 0, 2, 5000).write_csv(folder / f"wide-{times}.csv")
        with wave.open(str(folder / f"{times}.wav"), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            samples = np.resize(np.concatenate(clips), 16_000 * 60 * times)
            file.writeframes((samples * 32_767).astype("<i2").tobytes())
    for command, size in (
        (f"train wide-{{}}.csv {_TRAIN} --no-promote", "200 columns, 5,000 rows"),
        (f"train long-{{}}.csv {_TRAIN}", "50,000 rows, 22 columns"),
        ("evaluate m long-{}.csv", "the same"),
        ("transcribe {}.wav", "a minute"),
    ):
        figures = [
            figure for times in (1, 10) for figure in _measure(command.format(times), folder)
        ]
        yield [f"`{command.split()[0]}`", size, *figures]


def _measure(command: str, folder: Path) -> tuple[float, int]:
    seconds, megabytes = run_measured(folder, *MILLINER, *command.split())
    return round(seconds, 1), round(megabytes)
