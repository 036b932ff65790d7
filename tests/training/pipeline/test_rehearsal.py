"""A training's kernels are compiled before it starts, and outside its budget."""

import json
import os
import subprocess
import sys

import pytest

from milliner.demo.models import PENGUINS
from tests.support.pictures import write_stripes
from tests.support.reviews import reviews

# Prints the kernels that were first needed after the rehearsal.
LATE_KERNELS = """
import sys, milliner
from milliner_models.jit import cache
from milliner_training.pipeline import train

def rehearse_then_watch(*arguments, rehearse=train.rehearse, read=cache.read):
    rehearse(*arguments)
    cache.read = lambda name: (name.startswith("report-") or print(name), read(name))[1]

train.rehearse = rehearse_then_watch
data, target, model, store = sys.argv[1:]
milliner.train(data, target or None, name="m", model=model, store=store, budget=4, quiet=True)
"""


def late_kernels(data, target, model, store):
    command = [sys.executable, "-c", LATE_KERNELS, data, target, model, store]
    return subprocess.check_output(command, text=True).split()


@pytest.mark.parametrize(
    ("model", "target"),
    [("auto", "sex"), ("stacking", "species"), ("adaboost", "body_mass_g"), ("mlp", "species")],
)
def test_a_table_needs_no_kernel_that_was_not_rehearsed(tmp_path, model, target):
    assert late_kernels(PENGUINS, target, model, tmp_path) == []


def test_text_alone_needs_no_kernel_that_was_not_rehearsed(tmp_path):
    reviews()["review", "happy"].write_csv(table := tmp_path / "reviews.csv")
    assert late_kernels(table, "happy", "linear", tmp_path / "store") == []


def test_pictures_need_no_kernel_that_was_not_rehearsed(tmp_path):
    write_stripes(folder := tmp_path / "pictures")
    assert late_kernels(folder, "", "cnn", tmp_path / "store") == []


def test_a_first_training_says_that_it_compiles_and_keeps_its_budget(tmp_path):
    command = [sys.executable, "-m", "milliner", "train", PENGUINS, "--target", "species"]
    command += ["--name", "m", "--model", "boosting", "--store", tmp_path / "store", "--json"]

    def train(*options):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        finished = subprocess.run(
            [*command, *options], env=environment, capture_output=True, text=True, check=True
        )
        return json.loads(finished.stdout), finished.stderr.count("Compiling")

    (cold, cold_notices), (warm, warm_notices) = train("--budget", "8"), train()
    assert (cold_notices, warm_notices) == (1, 0)
    # A fit that is out of time stops after one round.
    assert cold["details"]["rounds"] == warm["details"]["rounds"] > 1
