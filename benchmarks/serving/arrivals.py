"""Calls that arrive at a fixed rate, as users' do. wrk would wait for each answer."""

import asyncio
import time

import numpy as np

from benchmarks.serving.load import Server


class Arrivals:
    def __init__(self, server: Server, path: str, body: bytes) -> None:
        self._port, self._request = server.port, server.raw(path, body)
        self._runner = asyncio.Runner()
        self._calls: list[asyncio.Task[tuple[int, float]]] = []

    def __enter__(self) -> "Arrivals":
        return self

    def __exit__(self, *_: object) -> None:
        self._runner.run(asyncio.wait(self._calls))
        self._runner.close()

    def send_for_a_second(self, rate: float) -> None:
        self._runner.run(self._send(round(rate)))

    def summary(self, start: float, end: float) -> str:
        """Of the calls between these shares of the whole run."""
        calls = self._calls[int(start * len(self._calls)) : int(end * len(self._calls))]
        statuses, seconds = np.array([call.result() for call in calls]).T
        assert set(statuses) == {200, 503}, set(statuses)
        accepted, refused = seconds[statuses == 200], seconds[statuses == 503]
        return (
            f"{len(accepted)} accepted (median {np.median(accepted):.2f} s, slowest "
            f"{accepted.max():.2f} s), {len(refused):,} refused (median "
            f"{np.median(refused) * 1000:.0f} ms), none reset"
        )

    async def _send(self, count: int) -> None:
        began = time.monotonic()
        for number in range(1, count + 1):
            self._calls.append(asyncio.create_task(self._call()))
            await asyncio.sleep(began + number / count - time.monotonic())

    async def _call(self) -> tuple[int, float]:
        began = time.monotonic()
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        writer.write(self._request)
        status = int((await reader.readline()).split()[1])
        writer.close()
        return status, time.monotonic() - began
