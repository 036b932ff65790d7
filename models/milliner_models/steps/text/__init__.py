"""The step that turns a table's texts into scores."""

from milliner_models.steps.text.encoded import Encoded
from milliner_models.steps.text.ngrams import Ngrams
from milliner_models.steps.text.step import Text

__all__ = ["Encoded", "Ngrams", "Text"]
