"""AutoGluon's results at its best preset. They take four minutes a table, and so are recorded."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.harness import ROOT, environment, peer_python
from benchmarks.tables import Task

SECONDS = 240
_RECORD = ROOT / "benchmarks" / "results" / "autogluon.json"


def peers_python() -> Path:
    return peer_python("autogluon", "torch==2.13.0", "autogluon.tabular[all]==1.6.*")


def recorded(table: Task) -> dict[str, Any]:
    """A table that has no record gets one."""
    results = json.loads(_RECORD.read_text()) if _RECORD.exists() else {}
    if table.path.name not in results:
        results[table.path.name] = _measure(table)
        _RECORD.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
    return results[table.path.name]


def _measure(table: Task) -> dict[str, Any]:
    python = peers_python()
    script = Path(__file__).with_name("peer.py")
    command = [python, "-P", script, table.target, table.kind, table.metric, str(SECONDS)]
    variables = environment() | {"RAY_USAGE_STATS_ENABLED": "0"}
    # Ray would otherwise listen at the machine's own address.
    variables |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with tempfile.TemporaryDirectory() as folder:
        table.split_into(Path(folder))
        subprocess.run(command, cwd=folder, env=variables, check=True)
        return json.loads(Path(folder, "result.json").read_text())
