"""What an idle server costs on S3, and how soon it takes up a change. Needs SeaweedFS's `weed`."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import print_table
from milliner_models.store import Store, rollout
from tests.support.flaky import flaky_proxy
from tests.support.ports import eventually
from tests.support.s3 import BUCKET, S3Server, monthly_dollars
from tests.support.served import add_constant
from tests.support.server import serving

IDLE_SECONDS = 60


class _Silent(Store):
    """Writes as 0.2.0 and other programs do, leaving the root file alone."""

    def announce(self) -> None:
        pass


def main(arguments: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as folder, S3Server(Path(folder)) as s3:
        os.environ.update(s3.environment)
        print_table(
            ["Models", "Workers", "Requests a minute", "$ a month", "Change, s", "Unannounced, s"],
            (_measure(s3, models, workers) for models, workers in ((3, 1), (50, 4))),
        )


def _measure(s3: S3Server, models: int, workers: int) -> list[object]:
    store = Store(f"s3://{BUCKET}/{models}")
    for number in range(models):
        add_constant(store, f"m{number}", 1)
    add_constant(store, "m0", 2, promote=False)

    def seconds_to_serve(writer: Store, version: int) -> float:
        rollout.promote(writer, "m0", version)
        start = time.monotonic()
        eventually(lambda: server.predict("m0", [[1]]).json()["version"] == version)
        return time.monotonic() - start

    with (
        # The server's log is printed when it stops.
        contextlib.redirect_stdout(sys.stderr),
        flaky_proxy(s3.port, chance=0) as proxy,
        serving(store, workers=workers, env={"AWS_ENDPOINT_URL": proxy.url}) as server,
    ):
        proxy.requests.clear()
        time.sleep(IDLE_SECONDS)
        idle = list(proxy.requests)
        # Each change follows the last at once, so it waits for a whole interval.
        announced = max(seconds_to_serve(store, version) for version in (2, 1, 2))
        silent = seconds_to_serve(_Silent(store.location), 1)
    cost = monthly_dollars(idle, IDLE_SECONDS)
    return [models, workers, len(idle), f"{cost:.2f}", f"{announced:.1f}", f"{silent:.1f}"]
