"""The types of column that a table may have."""
