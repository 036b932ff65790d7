"""The two ways to run a description, and the check that they agree."""
