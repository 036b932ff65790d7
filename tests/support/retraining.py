"""Made-up customers, and trainings that leave out the report."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from milliner_training.pipeline.recipe import options_for
from milliner_training.pipeline.train import Report, train


def customers(rows, seed):
    """A quarter leave. `idle` has nothing to do with it."""
    random = np.random.default_rng(seed)
    months, bill = random.integers(1, 72, rows), random.uniform(20, 120, rows).round(2)
    plan = random.choice(["monthly", "yearly", "weekly"], rows, p=[0.6, 0.35, 0.05])
    odds = np.exp(-1 - months / 20 + bill / 50 - 1.5 * (plan == "yearly"))
    return pd.DataFrame(
        {
            "months": months,
            "bill": bill,
            "plan": plan,
            "idle": random.lognormal(2, 1, rows).round(2),
            "left": np.where(random.random(rows) < odds / (1 + odds), "yes", "no"),
        }
    )


def retrain(data, store, test=None, **given):
    options = options_for(data, {"name": "m", **given}, store, None)
    return train(data, options, store, reporter=lambda *_: Report("", {}, {}), test=test)


def keep_only_what_the_second_release_stored(store):
    """Makes version 1 of `m` a version without the records that 0.2.0 lacked."""
    path = Path(store.location, "m", "1", "manifest.json")
    manifest = json.loads(path.read_text())
    del manifest["files"]["sample.json"], manifest["files"]["distributions.json"]
    path.write_text(json.dumps(manifest))
