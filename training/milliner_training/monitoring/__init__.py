"""After launch: `milliner monitor` and `milliner feedback`."""
