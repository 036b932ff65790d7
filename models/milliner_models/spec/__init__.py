"""What a model is: its schema, its description, its steps' contract and its results."""
