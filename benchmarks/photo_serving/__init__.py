"""A phone's photo through the default picture model, against the same backbone in transformers."""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

import milliner
from benchmarks.harness import DATA, MILLINER, peer_python, print_headline, print_table
from benchmarks.media_doors.material import phone_photo
from benchmarks.speech import servers

_REPO = "facebook/dinov2-small"
PEER = ("torch==2.13.0", "transformers", "pillow", "fastapi", "uvicorn[standard]", "safetensors")
_CALLERS, _CALLS, _TURNS = 4, 12, 3
# For the threads of the last contender to stop spinning.
_PAUSE = 0.3


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks photo_serving", description=__doc__)
    parser.add_argument("--keep", type=Path, help="keep the model in this store between runs")
    arguments = parser.parse_args(argv)
    web = sorted((DATA / "photos" / "test").glob("*/*"))[0]
    scene = Image.fromarray(load_sample_images().images[0])
    photos = {"12 MP": phone_photo(scene, np.random.default_rng(0)), "0.2 MP": web.read_bytes()}
    classes = len([*web.parents[1].iterdir()])
    peer = [peer_python("vision", *PEER), Path(__file__).with_name("peer.py"), _REPO, classes]
    with tempfile.TemporaryDirectory() as scratch:
        store = arguments.keep or Path(scratch)
        if not (store / "photos").exists():
            milliner.train(web.parents[1], name="photos", store=store, quiet=True)
        serve = [*MILLINER, "serve", "--json", "--no-access-log", "--port", 0, "--store", store]
        with servers.running(serve) as ours, servers.running(peer) as theirs:
            contenders = [(ours, "photos"), (theirs, "draft"), (theirs, "plain")]
            header = ["JPEG", "", "Milliner", "peer, with `draft`", "peer, plain"]
            ratios: list[float] = []
            print_table(header, (r for p in photos.items() for r in _rows(*p, contenders, ratios)))
    print_headline("photo", *ratios[:2])


def _rows(
    title: str, photo: bytes, contenders: list[tuple[str, str]], ratios: list[float]
) -> list[list[str]]:
    turns = [[_measured(photo, *contender) for contender in contenders] for _ in range(_TURNS)]
    rows = []
    measures = ("ms, one caller", f"ms a photo, {_CALLERS} callers")
    for measure, (ours, *theirs) in zip(measures, 1000 * np.min(turns, axis=0).T, strict=True):
        ratios.append(min(theirs) / ours)
        cells = [f"{peer:.0f} ({peer / ours:.2f}x)" for peer in theirs]
        rows.append([f"{title}, {len(photo) / 1e6:.2f} MB", measure, f"{ours:.0f}", *cells])
    return rows


def _measured(photo: bytes, url: str, model: str) -> tuple[float, float]:
    def calls(count: int) -> list[float]:
        caller = servers.Caller(url, model, query="")
        return [caller.call(photo)[1] for _ in range(count)]

    time.sleep(_PAUSE)
    latency, start = statistics.median(calls(_CALLS)), time.perf_counter()
    with ThreadPoolExecutor(_CALLERS) as pool:
        answered = sum(map(len, pool.map(calls, [_CALLS // 2] * _CALLERS)))
    return latency, (time.perf_counter() - start) / answered
