"""Milliner: from your data to a prediction endpoint."""
