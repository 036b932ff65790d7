"""Learning from text: accuracy, speed and memory, against fastText, scikit-learn and AutoGluon."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.text import accuracy, speed

PARTS = {
    "banking": accuracy.banking,
    "few": accuracy.few_examples,
    "reviews": accuracy.reviews,
    "noise": accuracy.noise,
    "fasttext": speed.against_fasttext,
    "million": speed.million,
}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks text", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    for part in parser.parse_args(argv).parts:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Path(folder))
