"""What a test needs from outside the repository. Without it, it skips; in CI, it fails."""

import os
import shutil
from pathlib import Path

import pytest

from milliner_models.errors import NotFound
from milliner_models.importers.source import ModelSource, Unreachable

ROOT = Path(__file__).parents[2]
PENGUINS = ROOT / "milliner" / "data" / "penguins.csv"


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide this: {reason}")
    pytest.skip(reason)


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        unavailable(f"needs ../shared/data/{name}")
    return path


def downloaded(location, read):
    try:
        return read(ModelSource(location))
    except (NotFound, Unreachable):
        unavailable(f"needs {location}")


def program(name):
    return shutil.which(name) or unavailable(f"needs the program {name}")


def shared_case(name):
    return shared_data(f"../cases/{name}")
