"""How good a trained model is, why, and what to try next."""

from milliner_training.report.facts import Trained
from milliner_training.report.findings import Study, study

__all__ = ["Study", "Trained", "study"]
