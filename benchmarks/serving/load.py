"""Servers on one core and wrk on another."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import requests

from benchmarks.harness import environment
from benchmarks.serving.workload import Workload
from milliner_models.store import Store

SERVER_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

# Bodies take turns, so that no server gains from a processor that has learned one by heart.
_SCRIPT = """
local requests, turn = {}, 0
function init(files)
  for _, name in ipairs(files) do
    local file = io.open(name, "rb")
    requests[#requests + 1] = wrk.format("POST", nil, nil, file:read("*a"))
    file:close()
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
        e.status, e.connect + e.read + e.write + e.timeout)
end
"""


class Served(NamedTuple):
    """What Milliner's server needs of a workload."""

    folder: Path
    store: Store
    key: str


class Server(NamedTuple):
    process: subprocess.Popen[bytes]
    port: int
    headers: Mapping[str, str]

    def url(self, path: str) -> str:
        return f"http://127.0.0.1:{self.port}{path}"

    def post(self, path: str, body: bytes, **headers: str) -> requests.Response:
        with requests.Session() as session:
            session.trust_env = False
            return session.post(self.url(path), body, headers={**self.headers, **headers})

    def raw(self, path: str, body: bytes) -> bytes:
        headers = {**self.headers, "Host": "127.0.0.1", "Content-Length": len(body)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + body

    def wait_for(self, path: str, body: bytes) -> None:
        for _ in range(10_000):
            assert self.process.poll() is None, "the server ended"
            with contextlib.suppress(requests.ConnectionError):
                if self.post(path, body).ok:
                    return
            time.sleep(0.02)
        raise TimeoutError(self.post(path, body).text)


class Measured(NamedTuple):
    requests: int
    rate: float
    median_ms: float
    p99_ms: float
    refused: int
    lost: int


def check_machine() -> None:
    if not shutil.which("wrk") or SERVER_CORE == LOAD_CORE:
        sys.exit("This suite needs wrk and two cores.")


@contextlib.contextmanager
def started(
    command: Sequence[object], folder: Path, cores: object = SERVER_CORE, **variables: str
) -> Iterator[Server]:
    """`{port}` in the command, and PEER_PORT, are a free port. Output goes to `server.log`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (folder / "server.log").open("wb") as log:
        process = subprocess.Popen(
            ["taskset", "-c", str(cores), *(str(part).format(port=port) for part in command)],
            cwd=folder,
            env=environment() | variables | {"PEER_PORT": str(port)},
            stdout=log,
            stderr=log,
        )
    try:
        yield Server(process, port, {"Content-Type": "application/json"})
    except Exception:
        print((folder / "server.log").read_text()[-3000:], file=sys.stderr)
        raise
    finally:
        for pid in _family(process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.wait()


def wait_for_kernels(server: Server, folder: Path, workers: int = 1) -> None:
    """Milliner answers before it has them, but more slowly."""
    while (folder / "server.log").read_bytes().count(b'"at_full_speed"') < workers:
        assert server.process.poll() is None, "the server ended"
        time.sleep(0.02)


def _family(pid: int) -> list[int]:
    """A process and all its descendants. BentoML's workers leave their parent's group."""
    listed = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True).stdout
    return [pid, *(member for child in listed.split() for member in _family(int(child)))]


@contextlib.contextmanager
def milliner(
    workload: Workload | Served, workers: int = 1, options: Sequence[str] = ()
) -> Iterator[Server]:
    """With default settings, so keys, the rate limit, metrics and the access log are all on."""
    cores = SERVER_CORE if workers == 1 else f"{SERVER_CORE},{LOAD_CORE}"
    command = [sys.executable, "-m", "milliner", "serve", "--store", workload.store.location]
    with started(
        [*command, "--port={port}", "--workers", workers, *options], workload.folder, cores
    ) as server:
        wait_for_kernels(server, workload.folder, workers)
        yield server._replace(headers={**server.headers, "Authorization": f"Bearer {workload.key}"})


@contextlib.contextmanager
def loading(
    server: Server, path: str, bodies: Sequence[bytes], connections: int, seconds: int = 600
) -> Iterator[list[Measured]]:
    """Runs wrk for `seconds` or, by default, until the block ends; then fills the list."""
    results: list[Measured] = []
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(number)) for number in range(len(bodies) + 1)]
        for file, content in zip(files, [_SCRIPT.encode(), *bodies], strict=True):
            file.write_bytes(content)
        command = ["taskset", "-c", LOAD_CORE, "wrk", "-t1", f"-c{connections}", f"-d{seconds}"]
        command += [f"-H{name}: {value}" for name, value in server.headers.items()]
        command += ["--timeout=30", "-s", files[0], server.url(path), "--", *files[1:]]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as wrk:
            try:
                yield results
            finally:
                if seconds == 600:
                    wrk.send_signal(signal.SIGINT)
            last_line = wrk.communicate()[0].splitlines()[-1]
    count, microseconds, median, p99, refused, lost = map(int, last_line.split())
    results.append(
        Measured(count, count / microseconds * 1e6, median / 1e3, p99 / 1e3, refused, lost)
    )


def measure(
    server: Server, path: str, bodies: Sequence[bytes], connections: int, seconds: int
) -> Measured:
    with loading(server, path, bodies, connections, seconds) as results:
        pass
    assert not results[0].refused and not results[0].lost, results
    return results[0]
