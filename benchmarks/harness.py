"""What the suites share: environments for peers, and tables of ratios."""

import os
import statistics
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
MILLINER = (sys.executable, "-m", "milliner")
HEADLINE = "Headline"

_NO_TELEMETRY = (
    "BENTOML_DO_NOT_TRACK",
    "DO_NOT_TRACK",
    "HF_HUB_DISABLE_TELEMETRY",
    "ORT_DISABLE_TELEMETRY",
)
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def environment() -> dict[str, str]:
    """For every measured process. The OpenBLAS overrides that some machines set slow NumPy."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    return kept | dict.fromkeys(_NO_TELEMETRY, "1")


def peer_python(name: str, *requirements: str) -> Path:
    """The interpreter of a peer's own environment, which is made on first use."""
    folder = ROOT / ".peers" / name
    python, record = folder / "bin" / "python", folder / "requirements.txt"
    if not record.exists() or record.read_text().splitlines() != list(requirements):
        print(f"Installing {name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        record.write_text("\n".join(requirements))
    return python


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, each row as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def print_headline(name: str, *ratios: float) -> None:
    """Their geometric mean, for `headlines.py`."""
    print(f"\n{HEADLINE} ({name}): {statistics.geometric_mean(ratios):.2f}x", flush=True)


def run_measured(folder: Path, *command: object, **variables: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of a whole process, its start included."""
    # A child starts with its parent's peak memory, so a small process stands between.
    between = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
    finished = subprocess.run(
        between, cwd=folder, env=environment() | variables, capture_output=True, text=True
    )
    if finished.returncode:
        sys.exit(finished.stderr)
    seconds, kilobytes = map(float, finished.stdout.split())
    return seconds, kilobytes / 1024
