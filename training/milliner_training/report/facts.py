"""The fit that a report describes."""

from milliner_training.pipeline.trained import Trained

__all__ = ["Trained"]
