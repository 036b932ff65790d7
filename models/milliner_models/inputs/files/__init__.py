"""Table files -> rows as they were saved."""
