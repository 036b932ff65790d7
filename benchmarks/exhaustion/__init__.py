"""Small requests that cost much, all at once, on a server whose memory is capped at 2 GiB."""

import argparse
import json
import multiprocessing
import os
import socket
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.exhaustion import material, mix
from benchmarks.harness import DATA, MILLINER, print_table
from benchmarks.serving.load import started
from benchmarks.speech.peer import WHISPER
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.runtimes.speech.evaluation import read_transcripts
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.store import Store
from milliner_service.core.keys import create_key

_CAP = f"--data={2 << 30}"
_ROWS_A_SECOND, _PROBES_A_SECOND = 100, 10
# Kubernetes' default.
_PROBE_SECONDS = 1


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks exhaustion", description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch, "store"))
        command = [*MILLINER, "import", f"hf:{WHISPER}", "--name=speech", "--store", store.location]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        material.fill_store(store)
        _, key = create_key(store, "benchmark", rate=10**9)
        said = read_transcripts(DATA / "speech")[:30]
        speech = np.concatenate([decode_audio(clip.read_bytes(), SAMPLE_RATE) for clip, _ in said])
        bursts, photos = mix.bursts(key, speech), material.phone_photos(48_770_000)
        rows = measure(store, key, bursts, photos, arguments.seconds, arguments.seed)
        print_table([f"{arguments.seconds:g} s under 2 GiB", "result", "target"], rows)


def measure(
    store: Store,
    key: str,
    bursts: list[mix.Burst],
    photos: dict[str, bytes],
    seconds: float,
    seed: int,
) -> Iterator[list[str]]:
    folder, row = Path(store.location).parent, json.dumps({"instances": [[0.5] * 8]}).encode()
    serve = ["prlimit", _CAP, *MILLINER, "serve", "--store", store.location, "--port={port}"]
    # The mix has a process of its own, so that it never holds up the calls that are timed.
    elsewhere = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with started([*serve, "--workers=1"], folder, _two_cores()) as server, elsewhere:
        server = server._replace(headers={"Authorization": f"Bearer {key}"})
        server.wait_for("/v1/models/small:predict", row)
        elsewhere.submit(mix.raw, "").result()
        (worker,) = _workers(folder)
        yield ["the worker at rest", f"{mebibytes(worker, 'VmRSS')} MiB", ""]
        mixed = elsewhere.submit(mix.run, server.port, bursts, seconds, seed)
        with ThreadPoolExecutor(1) as beside:
            probing = beside.submit(probe, server.port, seconds)
            milliseconds = _one_row_times(server.port, mix.predict("small", row, key), seconds)
        probes = probing.result()
        for name, outcomes in mixed.result().items():
            yield [name, ", ".join(f"{n} {what}" for what, n in sorted(outcomes.items())), ""]
        yield ["probes passed", f"{probes['200']:,} of {probes.total():,}", "all"]
        median, p99, worst = np.percentile(milliseconds, [50, 99, 100])
        figures = f"median {median:.1f} ms, p99 {p99:.1f} ms, worst {worst:.0f} ms"
        yield [f"{len(milliseconds):,} one-row calls", figures, "p99 under 20 ms"]
        for kind, photo in photos.items():
            began = time.monotonic()
            status = server.post("/v1/models/pictures:predict", photo).status_code
            yield [f"then a 48 MP {kind}", f"{status} in {time.monotonic() - began:.1f} s", "200"]
        assert _workers(folder) == [worker], "the worker was replaced"
        yield ["the worker's peak", f"{mebibytes(worker, 'VmHWM')} MiB", "under 1,024 MiB"]
        time.sleep(1)
        yield ["the worker afterwards", f"{mebibytes(worker, 'VmRSS')} MiB", ""]


def probe(port: int, seconds: float, timeout: float | None = _PROBE_SECONDS) -> Counter[str]:
    """Each on a new connection, as an orchestrator's are."""
    outcomes = Counter[str]()
    for number, _ in enumerate(_moments(_PROBES_A_SECOND, seconds)):
        try:
            with socket.create_connection(("127.0.0.1", port), timeout) as connection:
                connection.sendall(mix.raw(mix.READY if number % 2 else mix.LIVE, method="GET"))
                outcomes[mix.status(connection)] += 1
        except OSError:
            outcomes["failed"] += 1
    return outcomes


def mebibytes(pid: int, figure: str) -> int:
    """Resident, with the pages that it shares with the master."""
    lines = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(lines[figure].split()[0]) // 1024


def _one_row_times(port: int, request: bytes, seconds: float) -> list[float]:
    """Each counts from when it was due, so a stall counts against every call that it delays."""
    milliseconds = []
    with socket.create_connection(("127.0.0.1", port)) as connection:
        for due in _moments(_ROWS_A_SECOND, seconds):
            connection.sendall(request)
            assert mix.status(connection) == "200"
            milliseconds.append(1000 * (time.monotonic() - due))
    return milliseconds


def _moments(rate: float, seconds: float) -> Iterator[float]:
    start = time.monotonic()
    for number in range(round(rate * seconds)):
        time.sleep(max(0, (due := start + number / rate) - time.monotonic()))
        yield due


def _two_cores() -> str:
    """The shipped limit. The clients share them on a machine with no more."""
    return ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))


def _workers(folder: Path) -> list[int]:
    """Waits for the first, since the log is written a moment late."""
    while '"event":"ready"' not in (log := (folder / "server.log").read_text()):
        time.sleep(0.05)
    return [json.loads(line)["pid"] for line in log.splitlines() if '"event":"ready"' in line]
