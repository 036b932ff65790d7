"""Learners for pictures and recordings."""
