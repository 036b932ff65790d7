"""Milliner installed outside the checkout, in an environment that borrows this one's libraries."""

import subprocess
import sys
import sysconfig
import venv

from tests.support.needs import ROOT

_PIP = [sys.executable, "-m", "pip", "--quiet"]


def install(folder, source=None):
    """From a URL, or else from a newly built wheel. Returns the site-packages folder."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    # A folder named here is not searched for .pth files, so the checkout stays out of sight.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    alone = ["--no-deps", "--no-build-isolation"]
    if source is None:
        subprocess.run([*_PIP, "wheel", *alone, "--wheel-dir", folder, ROOT], check=True)
        (source,) = folder.glob("*.whl")
    into = ["--python", folder / "bin" / "python"]
    subprocess.run([*_PIP, *into, "install", *alone, "--ignore-installed", source], check=True)
    return packages
