"""Transcription over HTTP against faster-whisper and the Moonshine runners, one clip at a time."""

import argparse
import contextlib
import itertools
import json
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import DATA, print_headline, print_table
from benchmarks.speech import live, long_work, servers, trust
from benchmarks.speech.servers import Caller
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.inputs.media.wav_writing import encode_wav
from milliner_models.runtimes.speech.evaluation import read_transcripts, word_errors
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.system.cores import usable_cores

PARTS = ("clean", "room-tone", "tables", "long", "invention", "terms", "times", "live")
RUNNERS = ("moonshine-onnx-int8", "moonshine-onnx-float", "sherpa-onnx")
# Contenders take turns of this many clips, so that a slow spell of the machine falls on all.
_TURN = 10
_PENGUIN = {
    "island": "Biscoe",
    "bill_length_mm": 47.0,
    "bill_depth_mm": 15.0,
    "flipper_length_mm": 215,
    "body_mass_g": 5000,
    "sex": "male",
    "year": 2008,
}

Clips = list[tuple[bytes, str]]


class Result(NamedTuple):
    milliseconds: float
    error_percent: float


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks speech", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--every", type=int, default=1, help="take every nth clip")
    parser.add_argument("--store", type=Path, help="keep the imported models here between runs")
    arguments = parser.parse_args(argv)
    listed = read_transcripts(DATA / "speech")[:: arguments.every]
    clips = [(path.read_bytes(), said) for path, said in listed]
    with tempfile.TemporaryDirectory() as scratch:
        store = arguments.store or Path(scratch)
        servers.fill_store(store)
        if "clean" in arguments.parts:
            _report("clean", _compare(store, clips, ("faster-whisper", *RUNNERS)))
        if "room-tone" in arguments.parts:
            padded = [(_with_room_tone(clip, n), said) for n, (clip, said) in enumerate(clips)]
            _report("room tone", _compare(store, padded, ("faster-whisper",)))
        if "tables" in arguments.parts:
            header = ["workers", "clips a second", "table calls", "p50 ms", "p99 ms", "under 10 ms"]
            print_table(header, (_tables(store, clips, n) for n in sorted({1, usable_cores()})))
        if "long" in arguments.parts:
            long_work.report(store, [clip for clip, _ in clips])
        spoken = [(decode_audio(clip, SAMPLE_RATE), said) for clip, said in clips]
        if "invention" in arguments.parts:
            trust.invention(store, spoken)
        if "terms" in arguments.parts:
            trust.terms(store, spoken)
        if {"times", "live"} & {*arguments.parts}:
            reference, _ = servers.timed_words([(sound, "") for sound, _ in spoken])
            if "times" in arguments.parts:
                trust.times(store, spoken, reference)
            if "live" in arguments.parts:
                live.report(store, spoken, reference)


def _compare(store: Path, clips: Clips, peers: tuple[str, ...]) -> dict[str, Result]:
    """Every contender is one process with all the cores."""
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(servers.milliner(store, workers=1))
        callers = {f"milliner {model}": Caller(ours, model) for model in ("moonshine", "whisper")}
        for name in peers:
            callers[name] = Caller(stack.enter_context(servers.peer(name, usable_cores())))
        for caller in callers.values():
            caller.call(clips[0][0])
        answers: dict[str, list[tuple[str, float]]] = {name: [] for name in callers}
        for first, name in itertools.product(range(0, len(clips), _TURN), callers):
            time.sleep(0.1)  # for the last contender's threads to stop spinning
            answers[name] += [callers[name].call(clip) for clip, _ in clips[first : first + _TURN]]
    results = {}
    for name, calls in answers.items():
        texts, seconds = zip(*calls, strict=True)
        score = word_errors(zip((said for _, said in clips), texts, strict=True))
        results[name] = Result(1000 * float(np.mean(seconds)), 100 * score.word_error_rate)
    return results


def _report(title: str, results: dict[str, Result]) -> None:
    rows = ([name, f"{ms:.0f}", f"{errors:.1f}"] for name, (ms, errors) in results.items())
    print_table([title, "ms a clip", "word error rate %"], rows)
    # Each model is set against the fastest other runner of that same model.
    if runners := results.keys() & RUNNERS:
        for model, peer in (
            ("whisper", "faster-whisper"),
            ("moonshine", min(runners, key=results.__getitem__)),
        ):
            print_headline(
                model, results[peer].milliseconds / results[f"milliner {model}"].milliseconds
            )


def _with_room_tone(clip: bytes, seed: int) -> bytes:
    """Two seconds of pink noise at -50 dBFS at both ends, as a WAV."""
    before, after = trust.pink_noise((2, 2 * SAMPLE_RATE), seed) * 10 ** (-50 / 20)
    return encode_wav(np.r_[before, decode_audio(clip, SAMPLE_RATE), after], SAMPLE_RATE)


def _tables(store: Path, clips: Clips, workers: int) -> list[object]:
    """One-row predictions 200 times a second, while two callers for each core send clips."""
    row, stop = json.dumps({"instances": [_PENGUIN]}).encode(), threading.Event()
    senders = 2 * usable_cores()

    def send_clips(url: str) -> int:
        caller, sent = Caller(url, "moonshine"), 0
        while not stop.is_set():
            caller.call(clips[sent % len(clips)][0])
            sent += 1
        return sent

    with servers.milliner(store, workers) as url, ThreadPoolExecutor(senders) as pool:
        # Several connections, so that every worker has some.
        callers = [Caller(url, "penguins") for _ in range(4 * workers)]
        for caller in callers:
            caller.call(row)
        start, seconds = time.perf_counter(), []
        sending = [pool.submit(send_clips, url) for _ in range(senders)]
        try:
            for caller in itertools.islice(itertools.cycle(callers), 1500):
                time.sleep(0.005)
                seconds.append(caller.call(row)[1])
        finally:
            stop.set()
        rate = sum(future.result() for future in sending) / (time.perf_counter() - start)
    median, p99 = 1000 * np.percentile(seconds, [50, 99])
    verdict = "met" if p99 < 10 else "missed"
    return [workers, f"{rate:.1f}", len(seconds), f"{median:.1f}", f"{p99:.1f}", verdict]
