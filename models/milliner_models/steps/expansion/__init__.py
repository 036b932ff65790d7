"""The `expand` step, which turns a table's columns into numbers that a network can learn from."""

from milliner_models.steps.expansion.parts import CodeLookup, Flags, Ramps
from milliner_models.steps.expansion.step import Expand

__all__ = ["CodeLookup", "Expand", "Flags", "Ramps"]
