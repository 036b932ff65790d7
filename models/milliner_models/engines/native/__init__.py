"""The native engine's kernels for steps other than trees.

One compiled call costs a single row far less than the several that NumPy would need.
"""
