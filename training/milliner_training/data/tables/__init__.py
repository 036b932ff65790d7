"""Tables -> examples to learn from, with the schema that they follow."""

from milliner_training.data.tables.columns import infer_input
from milliner_training.data.tables.loading import load_labelled, load_table

__all__ = ["infer_input", "load_labelled", "load_table"]
