"""The test of whether an input is like the training examples, and the measures that it uses."""

from milliner_models.steps.familiarity.blankness import Faintness, Flatness
from milliner_models.steps.familiarity.distance import Distance
from milliner_models.steps.familiarity.modulation import Modulation
from milliner_models.steps.familiarity.part import Familiarity

__all__ = ["Distance", "Faintness", "Familiarity", "Flatness", "Modulation"]
