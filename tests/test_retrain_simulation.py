"""A small cut of `python -m benchmarks retrain`, on the table that is shipped."""

import numpy as np
import polars as pl
import pytest

from benchmarks.retrain.tables import Table, retrains_of
from benchmarks.retrain.trials import try_retrains
from tests.support.needs import PENGUINS


@pytest.mark.parametrize(("target", "model"), [("sex", "linear"), ("body_mass_g", "tree")])
def test_bad_retrains_are_held_and_good_ones_are_not(target, model, tmp_path):
    random = np.random.default_rng(0)
    frame = pl.read_csv(PENGUINS, null_values="NA")[random.permutation(344)]
    table = Table(frame[:172], frame[172:], target, is_regression=target != "sex")
    retrains = retrains_of(table, model, random)
    options = {"target": target, "model": model}
    outcomes = list(try_retrains("penguins", tmp_path, table.first, options, retrains))
    assert len(outcomes) == 10
    assert [each for each in outcomes if each.is_misjudged] == []
