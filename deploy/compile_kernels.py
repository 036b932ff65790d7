"""Fills the cache of kernels while the image is built, by training and serving small models.

Give kinds of model, or `text`, as arguments to compile only those.
"""

import json
import signal
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE, Popen

import polars as pl

import milliner
from milliner.demo.models import PENGUINS, train_digits
from milliner_models.store import Store
from milliner_training.core.registry import KINDS


def main(kinds: list[str], store: Path) -> None:
    penguins, tables = pl.read_csv(PENGUINS, null_values="NA"), {}
    with_text = penguins.with_columns(note=pl.format("An {} on {} Island", "species", "island"))
    for kind in kinds:
        if kind == "cnn":
            train_digits(Store(store))
            continue
        table, options = penguins, {"model": kind}
        if kind == "text":
            table, options = with_text, {"model": "boosting", "types": {"note": "text"}}
        for target in ("species", "sex", "body_mass_g"):
            tables[name := f"{kind}-{target}"] = table
            milliner.train(table, target, name=name, store=store, quiet=True, **options)

    serve = ["milliner", "serve", "--store", str(store), "--host", "127.0.0.1", "--port", "0"]
    serve += ["--json", "--no-access-log"]
    with Popen(serve, stdout=PIPE, stderr=PIPE, text=True) as server:
        assert server.stdout and server.stderr
        try:
            # It answers before it has compiled anything, so an answer proves nothing.
            for line in server.stderr:
                print(line, end="", file=sys.stderr)
                if '"version_broken"' in line:
                    sys.exit("A model could not be loaded.")
                if '"at_full_speed"' in line:
                    break
            client = milliner.Client(json.loads(server.stdout.readline())["url"], timeout=600)
            for name, rows in tables.items():
                client.predict(name, rows[:1])
                client.predict(name, rows)
        finally:
            server.send_signal(signal.SIGINT)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:] or [*KINDS, "text"], Path(folder))
