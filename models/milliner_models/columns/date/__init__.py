"""Columns of dates and times."""
