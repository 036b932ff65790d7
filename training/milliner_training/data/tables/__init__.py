"""Tables -> examples to learn from, with the schema that they follow."""

from milliner_training.data.tables.loading import infer_input, load_labelled, load_table

__all__ = ["infer_input", "load_labelled", "load_table"]
