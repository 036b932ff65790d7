"""Turning examples into inputs, in the ways that several kinds of learner share."""
