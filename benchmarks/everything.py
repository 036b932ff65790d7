"""Every suite in turn, each in a process of its own so that none inherits another's state."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Sequence

from benchmarks.harness import ROOT, environment


def run_all(suites: Sequence[str]) -> None:
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    failed = []
    for suite in suites:
        start = time.monotonic()
        command = [sys.executable, "-m", "benchmarks", suite]
        if subprocess.run(command, cwd=ROOT, env=environment()).returncode:
            failed.append(suite)
        print(f"\n({suite} took {time.monotonic() - start:.0f} s)", flush=True)
    if failed:
        sys.exit(f"These suites failed: {', '.join(failed)}.")
