"""The demo's story of life after launch, played out on a server and a store of its own."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import milliner
from milliner.terminal import say

_NAME, _TARGET, _PHONES = "weight", "body_mass_g", 12


def show_loop(table: Path, folder: Path) -> None:
    penguins = pl.read_csv(table, null_values="NA").drop("year").drop_nulls()
    is_new = pl.col("species") == "Gentoo"
    known, new = (
        penguins.filter(~is_new),
        penguins.filter(is_new).sample(fraction=1, shuffle=True, seed=0),
    )
    arrivals, later = new[:84], new[84:]
    store, journal, page = folder / "store", folder / "journal", folder / "monitor.html"
    options: dict[str, Any] = {"name": _NAME, "model": "linear", "store": store, "quiet": True}

    def error() -> str:
        weights = milliner.load(_NAME, store=store).predict(later.drop(_TARGET)).predictions
        return f"{np.abs(later[_TARGET].to_numpy() - weights).mean():.0f} g"

    milliner.train(known, _TARGET, **options)
    _tell(f"A model learns to weigh {len(known)} Adelie and Chinstrap penguins, and goes live.")
    with _serving(store, journal) as url:
        _call_from_phones(url, arrivals)
    _tell(
        f"The world changes: {_PHONES} phones ask about {len(arrivals)} Gentoos, which it has "
        "never met.\nTheir users then weigh the birds, and send corrections."
    )
    findings = milliner.monitor(_NAME, page=page, store=store, journal=journal)
    _tell(f"$ milliner monitor {_NAME} -o {page}", str(findings))

    before = error()
    result = milliner.train(known, feedback=True, journal=journal, **options)
    outcome = "passes the retrain check and goes live" if result.promoted else "is held"
    _tell(
        f"$ milliner train penguins.csv --name {_NAME} --feedback",
        f"Version {result.version} {outcome}.\nOn {len(later)} other Gentoos the mean "
        f"error was {before} and is now {error()}.",
    )


def _call_from_phones(url: str, birds: pl.DataFrame) -> None:
    for phone in range(_PHONES):
        own = birds[phone::_PHONES]
        with milliner.Client(url, device_id=f"phone-{phone}") as client:
            for row in own.drop(_TARGET).to_dicts():
                client.predict(_NAME, row)
            client.feedback(_NAME, own.drop(_TARGET), own[_TARGET])


@contextlib.contextmanager
def _serving(store: Path, journal: Path) -> Iterator[str]:
    """Gives its URL. A server writes its last counts as it stops."""
    command = [sys.executable, "-m", "milliner", "serve", "--json", "--port=0", "--workers=1"]
    with subprocess.Popen(
        [*command, f"--store={store}", f"--journal={journal}"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={key: value for key, value in os.environ.items() if not key.startswith("MILLINER_")},
    ) as server:
        try:
            yield json.loads(server.stdout.readline() if server.stdout else "")["url"]
        finally:
            server.terminate()


def _tell(line: str, output: str = "") -> None:
    say(f"\n{line}\n{textwrap.indent(output, '  ')}".rstrip())
