"""The XGBoost models that both sides run."""

from pathlib import Path

from benchmarks.harness import MILLINER, run_measured

PEER = Path(__file__).with_name("peer.py")


def prepare_model(python: Path, folder: Path, table: str) -> Path:
    """The table's own folder, with the peers' models and a store."""
    home = folder / table
    if not (home / "store").exists():
        home.mkdir(parents=True, exist_ok=True)
        run_measured(home, python, PEER, "train", table)
        run_measured(home, *MILLINER, "import", "model.json", "--name", "model", "--store", "store")
    return home
