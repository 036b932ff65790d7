"""Residual networks: their weights, and the graph that holds them."""
