"""Columns of numbers, which may have a unit or be times of day."""
