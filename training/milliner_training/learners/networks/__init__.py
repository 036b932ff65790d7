"""The learners that build a network from `nn`'s layers."""
