"""Data frames, arrays and Python's own collections, without importing pandas."""
