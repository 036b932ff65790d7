"""The models of `milliner demo`."""
