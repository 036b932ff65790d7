"""From options and data to a published version."""
