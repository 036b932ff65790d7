"""The parts from which predictors are built."""
