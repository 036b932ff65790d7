"""A loopback TCP proxy that drops, delays, cuts and resets connections by a seeded chance."""

import collections
import contextlib
import random
import select
import socket
import socketserver
import struct
import threading
import time

FAULTS = ("drop", "delay", "reset", "cut")


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        target = ("127.0.0.1", self.server.target)
        with contextlib.suppress(OSError), socket.create_connection(target) as upstream:
            while self._relay(self.request, upstream):
                pass

    def _relay(self, client, upstream):
        source = select.select([client, upstream], [], [])[0][0]
        data = source.recv(1 << 20)
        fault = self.server.next_fault() if data else "drop"
        if fault == "delay":
            time.sleep(0.03)
        elif fault == "reset":
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.close()
        sent = {None: data, "delay": data, "cut": data[: len(data) // 2]}.get(fault, b"")
        (upstream if source is client else client).sendall(sent)
        return fault in (None, "delay")


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target, chance):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self._chance, self._random = target, chance, random.Random(0)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.faults = collections.Counter()

    def next_fault(self):
        fault = self._random.choice(FAULTS) if self._random.random() < self._chance else None
        self.faults[fault] += 1
        return fault


@contextlib.contextmanager
def flaky_proxy(port, chance):
    with _Proxy(port, chance) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
