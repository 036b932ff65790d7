"""A frame of a few rows has a quicker way in, which must give what the general one does."""

import pandas as pd
import polars as pl
import pytest

from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import Encoder
from milliner_models.inputs.frames.tables import frame_table
from milliner_models.spec.schema import TableInput
from tests.support.tiny import COLOUR, SIZE


def outcome(encode):
    try:
        batch = encode()
    except InvalidInput as error:
        return str(error)
    return batch.values.tobytes(), batch.warnings


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "columns",
    [
        {"colour": ["blue", "red"], "size": [3, 4]},
        {"id": [7, 8], "size": [3.5, 4.0], "label": ["a", None], "colour": ["red", "blue"]},
        {"id": [7, 8], "colour": ["Red", "green"], "size": [None, 4.0]},
        {"Size": [1, 2], "size": [3, 4], "colour": ["red", "blue"]},
        {"id": [7, 8], "size": ["big", "4"], "colour": ["red", "blue"]},
        {"id": [7, 8], "colour": ["red", "blue"]},
    ],
)
def test_other_columns_and_another_order_change_nothing(library, columns):
    encoder, frame = Encoder(TableInput((SIZE, COLOUR))), library.DataFrame(columns)
    expected = outcome(lambda: encoder.encode(frame_table(frame)))
    assert outcome(lambda: encoder.encode_frame(frame)) == expected
