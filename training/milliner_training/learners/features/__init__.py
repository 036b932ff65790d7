"""Learners that make features of a table's columns before another learner sees them."""

from milliner_training.learners.features.featured import Featured, with_features

__all__ = ["Featured", "with_features"]
