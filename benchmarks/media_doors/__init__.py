"""Pictures, sound and speech through every interface, against code written by hand."""

import argparse
import functools
import math
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import requests

import milliner
from benchmarks.harness import MILLINER, peer_python, print_headline, print_table, run_measured
from benchmarks.media_doors import material
from benchmarks.media_doors.doors import (
    DOORS,
    Ask,
    against,
    milliner_doors,
    milliseconds,
    peer_doors,
)
from benchmarks.media_doors.transcribing import report_speech
from benchmarks.speech import servers
from benchmarks.timing import median_seconds
from milliner_models.inputs.media.batches import media_batch
from milliner_models.runtimes.described import DescribedModel, load_model
from milliner_models.store import Store
from milliner_models.system.cores import usable_cores
from milliner_training.pipeline.planning import read_labelled

PARTS = ("doors", "folders", "speech")
_REQUIREMENTS = (
    *("fastapi", "uvicorn[standard]", "python-multipart", "orjson", "onnxruntime"),
    *("pillow", "pillow-heif", "opencv-python-headless", "soundfile", "soxr", "av"),
)
_LIBRARIES = {
    ".png": ("pillow", "opencv"),
    ".jpg": ("pillow", "opencv"),
    ".heic": ("pillow",),
    ".wav": ("soundfile", "pyav"),
    ".m4a": ("pyav",),
}
# For the threads of the last contender to stop spinning.
_PAUSE = 0.1
# The contenders take turns and each keeps its best, so that a slow spell spoils no ratio.
_TURNS = 2
_UNITS = "ms, and times the peer's speed"


class Case(NamedTuple):
    title: str
    model: str
    pattern: str
    most: int | None = None


_REQUESTS = (
    Case("28 by 28 PNG", "cnn", "small/*/*", 1),
    Case("64 such PNGs", "cnn", "small/*/*", 64),
    Case("560 by 420 JPEG", "backbone", "web/*/*", 1),
    Case("12 MP JPEG", "backbone", "photos/*/*", 1),
    Case("12 MP HEIC", "backbone", "photo.heic"),
    Case("1 s WAV", "sound", "clips/speech/*", 1),
    Case("64 such WAVs", "sound", "clips/speech/*", 64),
    Case("5 s m4a", "sound", "memo.m4a"),
    Case("60 s m4a", "sound", "minute.m4a"),
    Case("120 s WAV, 44 kHz", "sound", "long.wav"),
)
_FOLDERS = (
    Case("5,000 small PNGs", "cnn", "small/*/*"),
    Case("12 JPEGs of 12 MP", "backbone", "photos/*/*"),
    Case("500 WAVs of 1 s", "sound", "clips/*/*"),
)


class Bench(NamedTuple):
    folder: Path
    store: Path
    peer_python: Path
    url: str
    peer_url: str

    def paths(self, case: Case) -> list[Path]:
        return sorted(self.folder.glob(case.pattern))[: case.most]

    def by_hand(self, case: Case, choose: bool, only_reading: bool = False) -> tuple[str, float]:
        """The peer's way and its seconds. To choose, it tries each way and keeps the fastest."""
        paths = self.paths(case)
        ways = [*_LIBRARIES[paths[0].suffix]] if choose else []
        ways += [f"{library}+threads" for library in ways if len(paths) > 1]
        asked = {"files": list(map(str, paths)), "ways": ways, "only_reading": only_reading}
        way, seconds = requests.post(f"{self.peer_url}/{case.model}/measure", json=asked).json()
        return way, seconds


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks media_doors", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="the cases whose title or model has this text")
    parser.add_argument("--keep", type=Path, help="keep files and models here between runs")
    arguments = parser.parse_args(argv)
    python = peer_python("media_doors", *_REQUIREMENTS)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        store = folder / "store"
        if not store.exists():
            material.write_files(folder, python)
            material.train_models(folder, Store(store))
        with (
            servers.milliner(store, workers=1) as url,
            servers.running([python, material.PEER, "serve", store]) as peer_url,
        ):
            _report(Bench(folder, store, python, url, peer_url), arguments.parts, arguments.only)
        if "speech" in arguments.parts:
            report_speech(folder)


def _report(bench: Bench, parts: list[str], only: str) -> None:
    requested, folders = (
        [case for case in cases if only in case.title + case.model]
        for cases in (_REQUESTS, _FOLDERS)
    )
    ratios: dict[str, list[float]] = defaultdict(list)
    if "doors" in parts:
        header = [_UNITS, "model", "peer", "engine alone", "Python"]
        print_table([*header, *DOORS], (_doors(bench, case, ratios) for case in requested))
    if "folders" in parts:
        header = [_UNITS, "peer", "reading for training", "`milliner predict`"]
        print_table(header, (_folder(bench, case, ratios) for case in folders))
    for name, found in ratios.items():
        print_headline(name, *found)


def _doors(bench: Bench, case: Case, ratios: dict[str, list[float]]) -> list[str]:
    files = [path.read_bytes() for path in bench.paths(case)]
    engine, model = _loaded(bench.store, case.model)
    values = media_batch(files, model.input).values
    expected = model.predict(files).predictions
    ours = milliner_doors(bench.url, case.model, files)
    ours["Python"] = lambda: model.predict(files).predictions
    theirs = peer_doors(bench.peer_url, case.model, files)
    best: dict[object, float] = defaultdict(lambda: math.inf)

    def measure(ask: Ask) -> None:
        answers = []
        best[ask] = min(best[ask], median_seconds(lambda: answers.append(ask())))
        assert all(answer == expected for answer in answers), f"{case.title}: the answers differ"

    for turn in range(_TURNS):
        way, seconds = bench.by_hand(case, choose=turn == 0)
        best["by hand"] = min(best["by hand"], seconds)
        for ask in dict.fromkeys(theirs.values()):
            measure(ask)
        time.sleep(_PAUSE)
        best["engine"] = min(best["engine"], median_seconds(lambda: engine.run(values)))
        for ask in ours.values():
            measure(ask)
    if case.title == "12 MP JPEG":
        ratios["photo, by hand"].append(best[theirs[DOORS[0]]] / best[ours[DOORS[0]]])
    cells = (
        against(best[ours[door]], best[theirs.get(door, "by hand")]) if door in ours else ""
        for door in ("Python", *DOORS)
    )
    return [case.title, case.model, way, milliseconds(best["engine"]), *cells]


def _folder(bench: Bench, case: Case, ratios: dict[str, list[float]]) -> list[str]:
    way, by_hand = bench.by_hand(case, choose=True, only_reading=True)
    model, folder = _loaded(bench.store, case.model)[1], bench.folder / case.pattern.split("/")[0]
    reading = median_seconds(lambda: read_labelled(folder, model.input, model.output, None, []))
    command = (*MILLINER, "predict", case.model, folder, "--store", bench.store)
    script = (bench.peer_python, material.PEER, "predict", bench.store, case.model, way, folder)
    ours, theirs = (run_measured(bench.folder, *whole)[0] for whole in (command, script))
    ratios["folders"].append(by_hand / reading)
    return [case.title, way, against(reading, by_hand), against(ours, theirs)]


@functools.cache
def _loaded(location: Path, name: str) -> tuple[DescribedModel, Any]:
    """The bare engine, and what `milliner.load` gives."""
    store = Store(location)
    engine = load_model(store, store.manifest(name), threads=usable_cores())
    return engine, milliner.load(name, store=location)
