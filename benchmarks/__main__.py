"""`SUITE [OPTIONS]` runs one suite. `record [--avx2] [SUITE [OPTIONS]]` stores what it prints."""

import importlib
import sys

from benchmarks import headlines
from benchmarks.recording import record

SUITES = (
    "serving",
    "text_serving",
    "apps",
    "encoders",
    "exhaustion",
    "store",
    "tree_fit",
    "tree_predict",
    "networks",
    "media",
    "media_doors",
    "photo_serving",
    "few_examples",
    "fine_tuning",
    "speech",
    "text",
    "auto",
    "scores",
    "intervals",
    "explanations",
    "constraints",
    "rare_values",
    "budget",
    "training_memory",
    "retrain",
    "monitoring",
    "commands",
    "files",
    "doors",
    "release",
)
# The parts whose headlines depend on the kernels' instructions.
AVX2_PARTS = {
    "serving": ["--parts", "peers", "--peers", "FastAPI, orjson"],
    "tree_fit": ["--parts", "boosting", "forest", "--threads", "2"],
    "tree_predict": ["--case", "boosted"],
    "networks": ["speed"],
    "commands": [],
    "text": ["--parts", "fasttext"],
    "files": ["--parts", "predict"],
}


def _record(arguments: list[str]) -> None:
    is_avx2 = "--avx2" in arguments
    usual = AVX2_PARTS if is_avx2 else {suite: [] for suite in SUITES}
    suite, *options = [each for each in arguments if each != "--avx2"] or [""]
    runs = {suite: options or usual.get(suite, [])} if suite else usual
    failed = [suite for suite, options in runs.items() if not record(suite, options, is_avx2)]
    headlines.write()
    if failed:
        sys.exit(f"These suites failed: {', '.join(failed)}.")


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or ["record"]
    if name == "record":
        _record(arguments)
    elif name == "headlines":
        headlines.write()
    elif name in SUITES:
        importlib.import_module(f"benchmarks.{name}").main(arguments)
    else:
        sys.exit(f"There is no suite {name!r}. The suites: {', '.join(SUITES)}.")
