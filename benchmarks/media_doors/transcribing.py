"""Speech: importing a model, loading it, each door, and the whole `milliner transcribe`."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import milliner
from benchmarks.harness import MILLINER, print_table, run_measured
from benchmarks.media_doors.doors import DOORS, Ask, against, milliner_doors, milliseconds
from benchmarks.speech import servers
from benchmarks.speech.peer import MOONSHINE, WHISPER
from benchmarks.timing import median_seconds
from milliner_models.system.cores import usable_cores

_MODELS = {"moonshine": MOONSHINE, "whisper": WHISPER}
_RECORDINGS = {"5 s m4a": "memo.m4a", "60 s m4a": "minute.m4a"}


def report_speech(folder: Path) -> None:
    peer = servers.peer_command("faster-whisper", usable_cores())
    by_hand = {file: run_measured(folder, *peer, file)[0] for file in _RECORDINGS.values()}
    with tempfile.TemporaryDirectory() as store:
        transcribing = [f"`transcribe`, {title}" for title in _RECORDINGS]
        header = ["ms, and times faster-whisper's speed", "`import`", "`load`", *transcribing]
        print_table(header, (_commands(folder, store, name, by_hand) for name in _MODELS))
        with servers.milliner(Path(store), workers=1) as url:
            clip = (folder / "memo.m4a").read_bytes()
            print_table(["5 s m4a, ms", "Python", *DOORS], [_doors(url, store, "moonshine", clip)])


def _commands(folder: Path, store: str, name: str, by_hand: dict[str, float]) -> list[str]:
    def command(*arguments: str) -> float:
        return run_measured(folder, *MILLINER, *arguments, "--name", name, "--store", store)[0]

    importing, start = command("import", f"hf:{_MODELS[name]}"), time.perf_counter()
    milliner.load(name, store=store)
    return [
        name,
        milliseconds(importing),
        milliseconds(time.perf_counter() - start),
        *(against(command("transcribe", file, "--language=en"), by_hand[file]) for file in by_hand),
    ]


def _doors(url: str, store: str, name: str, clip: bytes) -> list[str]:
    model: Any = milliner.load(name, store=store)
    doors, expected = milliner_doors(url, name, [clip]), model.predict([clip]).predictions
    assert all(ask() == expected for ask in doors.values()), "the transcripts differ"
    asks: list[Ask] = [partial(model.predict, [clip]), *(doors[door] for door in DOORS)]
    return [name, *(milliseconds(median_seconds(ask, 0.3)) for ask in asks)]
