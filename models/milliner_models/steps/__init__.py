"""The parts from which predictors are built. Importing a module here lets files name its steps."""

from milliner_models.steps import activations, combine

__all__ = ["activations", "combine"]
