"""Learners that make features of a table's columns before another learner sees them."""

from milliner_training.learners.features.base import base_features
from milliner_training.learners.features.featured import Featured, with_features
from milliner_training.learners.features.non_negative import NonNegative

__all__ = ["Featured", "NonNegative", "base_features", "with_features"]
