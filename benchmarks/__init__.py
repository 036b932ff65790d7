"""Each suite compares Milliner with its peers in one run: `python -m benchmarks [SUITE]`."""
