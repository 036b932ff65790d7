"""What the Python client makes of its arguments, before any server sees them."""

import json
import math
import socket

import numpy as np
import pandas as pd
import polars as pl
import pytest

import milliner
from milliner_client.bodies import json_body
from milliner_models.errors import InvalidInput

CELLS = [math.inf, -math.inf, math.nan, 0.5]


@pytest.mark.parametrize(
    "rows",
    [
        [[cell] for cell in CELLS],
        [{"a": np.float32(cell)} for cell in CELLS],
        np.array(CELLS)[:, None],
        pd.DataFrame({"a": CELLS}),
        pl.DataFrame({"a": CELLS}),
    ],
    ids=["lists", "dicts", "array", "pandas", "polars"],
)
def test_infinity_is_not_sent_as_a_gap(rows):
    sent = json.loads(json_body(rows).content)["instances"]
    cells = [row["a"] if isinstance(row, dict) else row[0] for row in sent]
    assert cells == ["inf", "-inf", None, 0.5]


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame])
def test_the_names_of_a_table_are_not_taken_for_labels(kind):
    labels = kind({"heavy": [True], "long": [False]})
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        milliner.Client(f"http://127.0.0.1:{mute.getsockname()[1]}", timeout=1) as client,
        pytest.raises(InvalidInput, match="no dict or table"),
    ):
        client.feedback("m", labels=labels, request_id="asked")
