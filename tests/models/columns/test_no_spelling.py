"""A model that 0.2.0 stored has no spelling, and reads a table as it did then."""

import numpy as np
import pytest

from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import encode_frame
from milliner_models.spec.schema import Column, Regression, TableInput
from milliner_training.data.tables import load_labelled


def read(column, cells, separator=","):
    lines = [f"x{separator}n", *(f'"{cell}"{separator}1' for cell in cells)]
    table = TableInput((column, Column("n", "number", example=3)))
    return encode_frame("\n".join(lines).encode(), table).values[:, 0]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["2.793,5", "1.234"], ","),
        (["2793,5", "1.234"], "\t"),
        (["2,793.5", "1,234"], ";"),
        (["2.793,5", "1.234"], ";"),
        (["2,793.5", "1,234"], ","),
    ],
)
def test_thousands_are_read_in_either_style(cells, separator):
    values = read(Column("x", "number", example=4000), cells * 2, separator)
    assert values.tolist() == [2793.5, 1234] * 2


def test_one_odd_cell_does_not_change_the_others():
    values = read(Column("x", "number", example=40), ["50.125", "2,5", "61.375"])
    assert values.tolist() == [50.125, 2.5, 61.375]


@pytest.mark.parametrize(
    "cells", [["01/02/1970", "13/01/1970"], ["2/1/70", "1/13/70"], ["01.02.1970", "13.01.1970"]]
)
def test_a_table_shows_the_order_of_its_dates(cells):
    np.testing.assert_array_equal(read(Column("x", "date"), cells), [31, 12])


@pytest.mark.parametrize("cells", [["01/02/1970"], ["01/02/1970", "13/01/1970", "01/13/1970"]])
def test_dates_that_do_not_show_it_are_refused(cells):
    with pytest.raises(InvalidInput, match="day or the month first"):
        read(Column("x", "date"), cells)


def test_the_target_is_read_as_its_table_spells_it():
    table = TableInput((Column("n", "number", example=3),))
    content = b"n\ty\n1\t2.793,5\n2\t1.234\n3\t1.000,5\n"
    assert load_labelled(content, table, Regression("y", 1)).y.tolist() == [2793.5, 1234, 1000.5]
