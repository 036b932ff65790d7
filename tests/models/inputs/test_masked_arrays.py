"""A masked cell is a gap, whatever lies under its mask."""

import numpy as np
import pytest

from milliner_models.inputs.encoder import encode_frame
from milliner_models.spec.schema import Column, TableInput

MODEL = TableInput((Column("a", "number"), Column("b", "category", categories=("0", "2"))))
ROWS = np.ma.masked_equal([[1.0, -9], [-9, 2]], -9)


@pytest.mark.parametrize(
    "rows", [ROWS, {"a": ROWS[:, 0], "b": ROWS[:, 1]}, [list(row) for row in ROWS]]
)
def test_a_masked_cell_is_a_gap(rows):
    np.testing.assert_array_equal(encode_frame(rows, MODEL).values, [[1, np.nan], [np.nan, 1]])
