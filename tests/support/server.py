"""A real `milliner serve`, on a free loopback port."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import requests

from tests.support.ports import eventually


class Server:
    def __init__(self, process, url, log):
        self.process, self.url, self.port, self._log = process, url, urlsplit(url).port, log
        self.session = requests.Session()
        self.session.trust_env = False

    def get(self, path, **options):
        return self.session.get(self.url + path, timeout=300, **options)

    def post(self, path, **options):
        return self.session.post(self.url + path, timeout=300, **options)

    def predict(self, name, instances, **options):
        """`name` may go on with /versions/N or /labels/L."""
        return self.post(f"/v1/models/{name}:predict", json={"instances": instances}, **options)

    def log_text(self):
        return self._log.read_text()

    def events(self, event):
        lines = self.log_text().split("\n")[:-1]
        parsed = (json.loads(line) for line in lines if line.startswith("{"))
        return [line for line in parsed if line["event"] == event]

    def workers(self, event="at_full_speed"):
        """The process ids of the workers that are ready."""
        return [line["pid"] for line in self.events(event) if _is_running(line["pid"])]


@contextlib.contextmanager
def serving(store, *options, workers=1, env=None, prefix=(), until="at_full_speed"):
    """Yields a `Server` whose workers have all logged `until`. `store` may be its location."""
    location = getattr(store, "location", store)
    command = [*prefix, sys.executable, "-m", "milliner", "serve", "--json", "--store", location]
    command += ["--port", 0, *(["--workers", workers] if workers else []), *options]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | (env or {}),
        )
        server = None
        try:
            announced = json.loads(process.stdout.readline() or "{}")
            assert "url" in announced, Path(log.name).read_text()
            server = Server(process, announced["url"], Path(log.name))
            eventually(lambda: process.poll() or len(server.workers(until)) >= (workers or 1), 500)
            assert process.poll() is None, server.log_text()
            yield server
        finally:
            if server:
                server.session.close()
            process.send_signal(signal.SIGINT)
            process.wait()
            process.stdout.close()
            # pytest shows this if the test failed.
            lines = Path(log.name).read_text().splitlines()
            print(*[line for line in lines if '"event":"request"' not in line][-30:], sep="\n")


def _is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
