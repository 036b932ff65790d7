"""Gradient-boosted decision trees.

In each of the `rounds`, `gradients` differentiates one of the `losses` at every row, and a tree
is grown whose `splitter` searches a `histogram` of those gradients.
"""
