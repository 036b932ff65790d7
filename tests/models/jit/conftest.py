"""A small program with kernels of its own, run in real processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import milliner_models

SOURCES = {
    "constants": """
import enum

FACTOR = 2

class Offset(enum.IntEnum):
    USUAL = 0
""",
    "routines": """
import constants
from milliner_models.jit.compiling import routine

@routine()
def scaled(value):
    return value * constants.FACTOR + constants.Offset.USUAL.value
""",
    "kernels": """
from milliner_models.jit.kernel import lean_kernel
from routines import scaled

@lean_kernel
def first_scaled(values):
    return scaled(values[0])
""",
    "others": """
from milliner_models.jit.kernel import lean_kernel

@lean_kernel
def length(values):
    return len(values)
""",
}
IMPORTS = "import numpy as np\nfrom kernels import first_scaled\nfrom others import length\n"


class Outcome(NamedTuple):
    printed: str
    compiled: bool


class Program:
    def __init__(self, folder: Path) -> None:
        self.folder, self.cache = folder, folder / "cache"
        self.environment = os.environ | {"NUMBA_CACHE_DIR": str(self.cache)}
        self.launcher: list[str] = []
        for module, source in SOURCES.items():
            (folder / f"{module}.py").write_text(source)

    def edit(self, module: str, old: str, new: str) -> None:
        path = self.folder / f"{module}.py"
        path.write_text(path.read_text().replace(old, new))

    def start(self, script: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [*self.launcher, sys.executable, "-B", "-c", IMPORTS + script],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, script: str = "print(first_scaled(np.array([21])))") -> Outcome:
        return self.finish(self.start(script))

    @staticmethod
    def finish(process: subprocess.Popen[str]) -> Outcome:
        printed, said = process.communicate(timeout=120)
        assert process.returncode == 0, said
        assert all(line.startswith("Compiling") for line in said.splitlines()), said
        return Outcome(printed.strip(), bool(said))


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


@pytest.fixture
def installed(program):
    """With a copy of the package that it cannot write to, and no home."""
    site = program.folder / "site"
    source = Path(milliner_models.__file__).parent
    shutil.copytree(source, site / source.name, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in (site, site / source.name / "jit"):
        folder.chmod(0o555)
    program.environment |= {"PYTHONPATH": str(site), "HOME": str(site / "nobody")}
    program.environment.pop("XDG_CACHE_HOME", None)
    if os.geteuid() == 0:
        program.launcher = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    return program
