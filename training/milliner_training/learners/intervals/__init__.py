"""Intervals for a regression, learned from its errors on held-out rows."""
