"""Columns of free text."""
