"""From a stored model to HTTP."""
