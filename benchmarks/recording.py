"""Runs suites and stores what they print, each in a process of its own."""

import datetime
import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import ROOT, environment

RESULTS = ROOT / "benchmarks" / "results"
AVX2_RESULTS = RESULTS / "avx2"

# The kernels that the Docker image has. Peers keep every instruction that the processor has.
_AVX2 = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+sse2,+avx,+avx2,+bmi,+bmi2,+fma",
}


def record(suite: str, arguments: Sequence[str] = (), is_avx2: bool = False) -> bool:
    """False if the suite fails, which leaves its stored results as they were."""
    command = ["-m", "benchmarks", suite, *arguments]
    variables = environment() | (_AVX2 if is_avx2 else {})
    lines = []
    with subprocess.Popen(
        [sys.executable, *command], cwd=ROOT, env=variables, stdout=subprocess.PIPE, text=True
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        return False
    folder = AVX2_RESULTS if is_avx2 else RESULTS
    folder.mkdir(exist_ok=True)
    about = f"`python {' '.join(command)}`{', with AVX2 kernels' * is_avx2}. {_setting()}"
    (folder / f"{suite}.md").write_text(f"# {suite}\n\n{about}\n{''.join(lines)}")
    return True


def _setting() -> str:
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True)
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    vectors = "AVX-512" if "avx512f" in cpu.get("flags", "") else "no AVX-512"
    return (
        f"{datetime.date.today()}, commit {commit.strip()}, Python {platform.python_version()}, "
        f"{os.cpu_count()} cores of {cpu.get('model name')} (family {cpu.get('cpu family')}, "
        f"{vectors})."
    )
