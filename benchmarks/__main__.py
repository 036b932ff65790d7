import importlib
import sys

SUITES = (
    "serving",
    "tree_fit",
    "tree_predict",
    "networks",
    "media",
    "media_doors",
    "speech",
    "auto",
    "files",
    "doors",
    "growth",
)

if __name__ == "__main__":
    suite, *arguments = sys.argv[1:] or [""]
    if suite and suite not in SUITES:
        sys.exit(f"There is no suite {suite!r}. The suites: {', '.join(SUITES)}.")
    for name in [suite] if suite else SUITES:
        print(f"\n## {name}", flush=True)
        importlib.import_module(f"benchmarks.{name}").main(arguments)
