"""Checking, running and exporting the `Trees` step."""
