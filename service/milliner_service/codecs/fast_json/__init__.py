"""Kernels that scan plain JSON, CSV and tensors straight into a batch."""
