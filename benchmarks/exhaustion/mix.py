"""Every costly request at once, each kind in bursts at seeded times."""

import contextlib
import gzip
import json
import random
import select
import socket
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse
from typing import NamedTuple

import numpy as np
from urllib3 import encode_multipart_formdata

from benchmarks.exhaustion import material
from benchmarks.speech.long_work import opus
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.spec.arrays import Array
from milliner_service.settings import Settings

LIVE, READY = "/v2/health/live", "/v2/health/ready"
_MEAN_PAUSE_SECONDS = 2


class Burst(NamedTuple):
    name: str
    request: bytes
    clients: int
    # The most seconds for which they wait, and then leave.
    patience: float = 20
    # Slow readers stay that long whatever happens, and read only the head of the reply.
    reads: bool = True


def raw(path: str, body: bytes = b"", *lines: str, method: str = "POST") -> bytes:
    head = [f"{method} {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}", *lines]
    return "\r\n".join([*head, "", ""]).encode() + body


def predict(model: str, body: bytes, key: str, *lines: str) -> bytes:
    return raw(f"/v1/models/{model}:predict", body, f"Authorization: Bearer {key}", *lines)


def bursts(key: str, speech: Array, shrink: int = 1) -> list[Burst]:
    """Each is `shrink` times smaller than its name says."""
    webp = ("file", ("a.webp", material.webp(69_000_000 // shrink)))
    form, form_type = encode_multipart_formdata([webp, webp])
    jpeg = material.jpeg_with_a_scan_for_each_channel(250_000_000 // shrink)
    rows = 10_000 // shrink
    ones, empty = (json.dumps({"instances": [row] * rows}).encode() for row in ([1], {}))
    bomb, gzipped = (
        gzip.compress(bytes(Settings().max_body_bytes // shrink)),
        "Content-Encoding: gzip",
    )
    hour = opus(np.resize(speech, 232 * SAMPLE_RATE // shrink), 15)
    return [
        Burst("two 69 MP WebPs", predict("pictures", form, key, f"Content-Type: {form_type}"), 2),
        Burst("a 250 MP JPEG, a scan a channel", predict("pictures", jpeg, key), 2),
        Burst("slow readers of 1,000 classes", predict("classes", ones, key), 20, reads=False),
        Burst("`{}` rows for 5,000 columns", predict("columns", empty, key), 8),
        Burst("keyless gzip to a probe", raw(LIVE, bomb, gzipped, method="GET"), 150),
        Burst("gzip to a model", predict("small", bomb, key, gzipped), 8),
        Burst("a 58-minute recording", predict("speech", hour, key), 1, patience=40),
    ]


def run(port: int, mix: list[Burst], seconds: float, seed: int) -> dict[str, Counter[str]]:
    """What became of each kind's requests. Every kind is sent at least once."""
    end = time.monotonic() + seconds

    def repeat(burst: Burst) -> Counter[str]:
        chance, outcomes = random.Random(f"{seed} {burst.name}"), Counter[str]()
        while not outcomes or time.monotonic() < end:
            stay = burst.patience * chance.uniform(0.5, 1)
            outcomes.update(_send(port, burst, min(time.monotonic() + stay, end)))
            pause = chance.expovariate(1 / _MEAN_PAUSE_SECONDS)
            time.sleep(max(0, min(pause, end - time.monotonic())))
        return outcomes

    with ThreadPoolExecutor(len(mix)) as pool:
        return dict(zip((burst.name for burst in mix), pool.map(repeat, mix), strict=True))


def status(connection: socket.socket, whole: bool = True) -> str:
    with HTTPResponse(connection) as reply:
        reply.begin()
        while whole and reply.read(1 << 20):
            pass
        assert reply.status != 503 or reply.getheader("retry-after")
        return str(reply.status)


def _send(port: int, burst: Burst, leave_at: float) -> Iterator[str]:
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", port)
        clients = [
            stack.enter_context(socket.create_connection(address)) for _ in range(burst.clients)
        ]
        for client in clients:
            client.sendall(burst.request)
        if not burst.reads:
            time.sleep(max(0, leave_at - time.monotonic()))
        for client in clients:
            try:
                is_ready = select.select([client], [], [], max(0, leave_at - time.monotonic()))[0]
                yield status(client, burst.reads) if is_ready else "left"
            except ConnectionError:
                yield "reset"
