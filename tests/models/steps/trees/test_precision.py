"""Trees that compare in float64, as LightGBM does, or add in float32, as XGBoost does."""

import numpy as np
import pytest
from msgspec import structs

from milliner_models.engines.agreement import check_agreement
from milliner_models.engines.onnx.export import to_onnx
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Column, Features, Regression, TableInput
from tests.support.trees import random_rows, random_trees, walk_slowly


@pytest.mark.parametrize("seed", range(4))
def test_they_answer_as_their_float32_twin_does_on_values_squeezed_together(seed):
    random, levels = np.random.default_rng(seed), (0, 7, 0, 0)
    twin = random_trees(random, levels, count=9, depth=5, width=1)
    rows = random_rows(random, levels, 40_000)
    numbers = np.array(levels) == 0
    # This keeps the order of the numbers, and leaves them all within one float32.
    known = np.unique(np.append(rows, twin.threshold))

    def squeezed(values):
        return np.where(np.isnan(values), np.nan, 1 + np.searchsorted(known, values) * 2.0**-52)

    thresholds = np.where(numbers[twin.feature], squeezed(twin.threshold), twin.threshold)
    trees = structs.replace(twin, threshold=thresholds)
    close = np.where(numbers, squeezed(rows), rows)
    found = trees.compile(2)(close)
    np.testing.assert_array_equal(found, twin.compile(1)(rows))
    np.testing.assert_allclose(found[:20], walk_slowly(twin, rows[:20]), atol=1e-12)
    table = TableInput(tuple(Column(name, "number", float64=True) for name in "abcd"))
    description = Description(input=table, output=Regression("y", 1.0), predictor=trees)
    check_agreement(description, to_onnx(description), close)


@pytest.mark.parametrize(("width", "leaves"), [(1, "scalar"), (3, "scalar"), (9, "vote")])
def test_a_float32_base_has_the_leaves_added_in_float32(width, leaves):
    random, levels = np.random.default_rng(0), (0, 7)
    trees = random_trees(random, levels, count=40, width=width, leaves=leaves)
    # The first tree gives so much that a float32 has no room for the other trees' leaves.
    values = np.where(np.arange(len(trees.leaves)) < (trees.sizes()[0] + 1) // 2, 2.0**25, 1.0)
    table = structs.replace(trees.leaves, values=values.astype(np.float32))
    doubles = structs.replace(trees, leaves=table, base=np.zeros(width), divisor=1.0)
    singles = structs.replace(doubles, base=np.zeros(width, np.float32))
    rows = random_rows(random, levels, 70)
    exact = walk_slowly(doubles, rows)
    assert (exact > 2**25).any()
    np.testing.assert_array_equal(singles.compile(1)(rows), np.minimum(exact, 2**25))
    columns = (Column("a", "number"), Column("b", "number"))
    model = Description(input=TableInput(columns), output=Features(width), predictor=singles)
    check_agreement(model, to_onnx(model), rows)
