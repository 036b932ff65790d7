"""A recording that is longer than a model's window, as training holds it."""

from dataclasses import dataclass

from milliner_models.engines.windows.layout import Layout
from milliner_models.spec.arrays import Array


@dataclass(frozen=True)
class LongRecording:
    samples: Array
    layout: Layout
