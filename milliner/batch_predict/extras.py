"""What an option of `milliner predict` adds to the answers."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import AnyInput, AnyOutput


class Extra(NamedTuple):
    """It is a declared field, or else an array of objects: each row's value as a reply has it."""

    # Given the model's name and schema, raises if the model cannot give it.
    check: Callable[[str, AnyInput, AnyOutput], None]
    columns: Callable[[Array, AnyInput, AnyOutput], list[pl.Series]]


# By its key in a reply, which is also its attribute on `Predictions`.
EXTRAS: dict[str, Extra] = {}
