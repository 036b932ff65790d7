"""A clip of five seconds beside recordings of an hour, through each route that transcribes."""

import contextlib
import io
import json
import os
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import av
import numpy as np
from urllib3 import encode_multipart_formdata

from benchmarks.harness import print_table
from benchmarks.speech import servers
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.spec.arrays import Array
from milliner_models.spec.headers import JSON_LENGTH

ROUTES = ("predict", "v2", "openai", "openai stream")
_SECONDS_A_ROUTE = 6
_AT_ONCE = 6


def report(store: Path, clips: list[bytes]) -> None:
    speech = np.concatenate([decode_audio(clip, SAMPLE_RATE) for clip in clips])
    clip, hour = opus(speech[: 5 * SAMPLE_RATE]), opus(np.resize(speech, 239 * SAMPLE_RATE), 15)
    with servers.milliner(store, workers=1) as url:
        header = ["5 s beside an hour", "route", "alone ms", "median ms", "worst ms", "under 1 s"]
        models = ("moonshine", "whisper")
        print_table(header, (_beside(url, m, r, clip, hour) for m in models for r in ROUTES))
        header = [f"{_AT_ONCE} hours at once", "statuses", "clip's worst ms", "worker's peak MB"]
        print_table(header, (_several(url, model, clip, hour) for model in models))


def opus(samples: Array, times: int = 1) -> bytes:
    """At 48 kHz in stereo. The packets are repeated, which is far quicker than encoding again."""
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    options = {"compression_level": "0", "b": "24000"}
    with av.open(file := io.BytesIO(), "w", "ogg") as output:
        stream = output.add_stream("libopus", 48_000, options, layout="stereo")
        assert isinstance(stream, av.AudioStream)
        encoded = [bytes(packet) for packet in (*stream.encode(frame), *stream.encode(None))]
        for number, content in enumerate(encoded * times):
            packet = av.Packet(content)
            packet.stream, packet.pts, packet.duration = stream, 960 * number, 960
            output.mux(packet)
    return file.getvalue()


def _beside(url: str, model: str, route: str, clip: bytes, hour: bytes) -> list[object]:
    alone = min(_seconds(url, model, route, clip) for _ in range(3))
    with _sent(url, model, route, hour):
        seconds = _keep_calling(url, model, route, clip)
    figures = (f"{1000 * s:.0f}" for s in (alone, statistics.median(seconds), max(seconds)))
    return [model, route, *figures, "met" if max(seconds) < 1 else "missed"]


def _several(url: str, model: str, clip: bytes, hour: bytes) -> list[object]:
    def status() -> str:
        with _sent(url, model, "predict", hour) as connection:
            connection.sock.settimeout(_SECONDS_A_ROUTE)
            try:
                return str(connection.getresponse().status)
            except TimeoutError:
                return "still running"

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        sending = [pool.submit(status) for _ in range(_AT_ONCE)]
        worst = max(_keep_calling(url, model, "predict", clip))
    statuses = Counter(future.result() for future in sending)
    listed = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
    return [model, listed, f"{1000 * worst:.0f}", max(_peak_megabytes(os.getpid()))]


def _keep_calling(url: str, model: str, route: str, clip: bytes) -> list[float]:
    seconds, end = [], time.monotonic() + _SECONDS_A_ROUTE
    while time.monotonic() < end:
        seconds.append(_seconds(url, model, route, clip))
        time.sleep(0.2)
    return seconds


def _seconds(url: str, model: str, route: str, clip: bytes) -> float:
    start = time.perf_counter()
    with _sent(url, model, route, clip) as connection:
        reply = connection.getresponse()
        content = reply.read()
    if reply.status != 200:
        raise RuntimeError(f"{route} answered {reply.status}: {content!r}")
    return time.perf_counter() - start


@contextlib.contextmanager
def _sent(url: str, model: str, route: str, clip: bytes) -> Iterator[HTTPConnection]:
    """The caller leaves at the end of the block."""
    with contextlib.closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("POST", *_request(model, route, clip))
        yield connection


def _request(model: str, route: str, clip: bytes) -> tuple[str, bytes, dict[str, str]]:
    if route == "predict":
        return f"/v1/models/{model}:predict", clip, {}
    if route == "v2":
        data = len(clip).to_bytes(4, "little") + clip
        tensor = {"name": "file", "datatype": "BYTES", "shape": [1]}
        head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": len(data)}}]})
        return f"/v2/models/{model}/infer", head.encode() + data, {JSON_LENGTH: str(len(head))}
    stream = str(route.endswith("stream"))
    body, kind = encode_multipart_formdata({"model": model, "stream": stream, "file": ("a", clip)})
    return "/v1/audio/transcriptions", body, {"content-type": kind}


def _peak_megabytes(parent: int) -> Iterator[int]:
    """Of each process that descends from this one."""
    for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
        yield int(Path(f"/proc/{child}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
        yield from _peak_megabytes(int(child))
