"""Maps from held-out scores to probabilities that can be taken at their word."""
