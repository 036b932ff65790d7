"""Evidently's preset for data drift, with its defaults. It runs in its own environment.

Arguments: the reference, and then the windows. A line of JSON for each says whether the dataset
has drifted, and which columns. A window that it refuses counts as an alert that names none.
"""

import json
import sys
import warnings

import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset


def verdict(reference: pd.DataFrame, window: pd.DataFrame) -> tuple[bool, list[str]]:
    try:
        found = Report([DataDriftPreset()], include_tests=True).run(window, reference).dict()
    except ValueError:
        return True, []
    failed = [t["metric_config"]["params"] for t in found["tests"] if t["status"] == "FAIL"]
    named = [test["column"] for test in failed if "column" in test]
    return len(failed) > len(named), named


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    reference = pd.read_parquet(sys.argv[1])
    for path in sys.argv[2:]:
        print(json.dumps(verdict(reference, pd.read_parquet(path))))
