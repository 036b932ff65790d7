"""The native engine's kernels. They take arrays, and know nothing of the steps that call them.

One compiled call costs a single row far less than the several that NumPy would need.
"""
