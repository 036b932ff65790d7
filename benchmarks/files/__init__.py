"""Tables against pandas, PyArrow, XGBoost and LightGBM: file to file, frames, and loading."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.files import frames, loading, predicting
from benchmarks.harness import peer_python

_REQUIREMENTS = ("pandas==3.1.2", "pyarrow", "xgboost-cpu==3.2.0", "lightgbm", "python-calamine")
_PARTS = {"predict": predicting, "frames": frames, "load": loading}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks files")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--rows", type=int, default=4_000_000, help="for the part `predict`")
    parser.add_argument("--folder", type=Path, help="keeps the input files between runs")
    parser.add_argument("--prepare", action="store_true", help="only make the input files")
    arguments = parser.parse_args(argv)
    python = peer_python("tables", *_REQUIREMENTS)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)).resolve()
        for name in arguments.parts:
            sizes = [arguments.rows] if name == "predict" else []
            _PARTS[name].prepare(python, folder, *sizes)
            if not arguments.prepare:
                _PARTS[name].compare(python, folder, *sizes)
